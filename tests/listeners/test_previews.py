"""What programs and notifications are given of a preview."""

from urllib.parse import quote

from gatepost import App, action
from gatepost.listeners import Webhook
from gatepost.listeners.notification import Notification
from gatepost.preview import Diff, Link
from gatepost.server.app import create_app
from tests.listeners.app import until
from tests.server.sites import calling, settings_for

PLAN = "planned line\n" * 25_000
BLOCKS = [
    {"kind": "diff", "before": "", "after": PLAN},
    {"kind": "link", "url": "https://example.com/plan", "label": "<b>"},
]


@action
async def apply() -> None: ...


apply.preview(lambda: [Diff(None, PLAN), Link("https://example.com/plan", "<b>")])


async def test_webhooks_and_rest_carry_a_preview_whole_and_a_notification_leaves_it_out(stage, receiver):
    app = App(actions=[apply], listeners=[Webhook(receiver.url, kinds="request.opened")])
    client = await stage.serve(app)
    (request,) = (await client.propose("apply", {})).requests
    [body] = await until(receiver.taken)
    assert body["data"]["request"]["preview"] == BLOCKS

    settings, tokens = settings_for({"ana": ("review",)})
    ana = calling(create_app(client, settings, app), tokens["ana"])
    assert (await ana.get(f"/api/approvals/{quote(request.id, safe='')}")).json()["preview"] == BLOCKS

    opened = next(event for event in await client.audit(request.run_id) if event.kind == "request.opened")
    assert "planned" not in Notification(opened, "https://inbox.example", chat=False).body(4000)
