"""A reviewer's commands."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from gatepost.cli.command import AsJson
from gatepost.cli.options import By, Groups, SignalId, read_json
from gatepost.cli.output import clock, print_json, say

if TYPE_CHECKING:
    from gatepost import Client

RequestId = Annotated[str, typer.Argument(metavar="REQUEST", help="The request's id, as the inbox lists it.")]
Author = Annotated[str, typer.Option("--by", metavar="NAME", help="Who you are. It goes into the audit trail.")]
Comment = Annotated[str | None, typer.Option(metavar="TEXT", help="It goes with your vote.")]
Revision = Annotated[
    int | None,
    typer.Option(
        min=1, metavar="N", help="The revision that you saw. Without it a terminal shows and asks; a script means 1."
    ),
]


async def inbox(
    by: Annotated[str | None, typer.Option(metavar="NAME", help="Only what is left for this person.")] = None,
    groups: Groups = None,
    watch: Annotated[bool, typer.Option("--watch", help="Print it again whenever it changes.")] = False,
    interval: Annotated[str, typer.Option(metavar="DURATION", help="How often --watch looks.")] = "2s",
    as_json: AsJson = False,
) -> None:
    """List open requests, earliest deadline first."""
    from gatepost import Client
    from gatepost.cli.views import print_inbox
    from gatepost.core.model.durations import duration

    seconds = duration(interval).total_seconds()
    client = await Client.connect()
    if watch:
        await _watch(client, by, groups or (), seconds, as_json)
    else:
        requests = [request async for request in client.inbox(by=by, groups=groups or ())]
        (print_json if as_json else print_inbox)(requests)


async def approve(
    request_ids: Annotated[
        list[str], typer.Argument(metavar="REQUEST...", help="The requests' ids, as the inbox lists them.")
    ],
    by: By = None,
    groups: Groups = None,
    comment: Comment = None,
    params: Annotated[str | None, typer.Option(metavar="JSON", help="Change these parameters first.")] = None,
    revision: Revision = None,
    id: SignalId = None,
    as_json: AsJson = False,
) -> None:
    """Approve a request, or several."""
    from gatepost import Client, Invalid
    from gatepost.cli.approve_many import approve_many
    from gatepost.cli.confirming import shown_request, vote
    from gatepost.cli.views import print_request

    changes = read_json(params, "--params")
    if len(request_ids) > 1 and params is not None:
        raise Invalid("--params changes one request. Name only that one.")
    client = await Client.connect()
    if len(request_ids) > 1:
        await approve_many(client, request_ids, by, groups or (), comment, revision, id, as_json=as_json)
        return
    [request_id] = request_ids
    question = "Approve this?" if changes is None else f"Approve this, changed to {params}?"
    shown = None if revision else await shown_request(client, request_id, by, question, as_json)
    fields = {"decision": "approve", "groups": groups or None, "comment": comment, "params": changes, "id": id}
    request = await vote(client, request_id, shown, revision, by, **fields)
    (print_json if as_json else print_request)(request)


async def reject(
    request_id: RequestId,
    by: By = None,
    groups: Groups = None,
    comment: Comment = None,
    revision: Revision = None,
    id: SignalId = None,
    as_json: AsJson = False,
) -> None:
    """Reject a request."""
    from gatepost import Client
    from gatepost.cli.confirming import revision_of, shown_request
    from gatepost.cli.views import print_request

    client = await Client.connect()
    shown = None if revision else await shown_request(client, request_id, by, "Reject this?", as_json)
    seen = revision_of(shown, revision)
    request = await client.reject(request_id, by=by, groups=groups or (), comment=comment, revision=seen, id=id)
    (print_json if as_json else print_request)(request)


async def comment(
    request_id: RequestId,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="What you ask, or answer.")],
    by: Author,
    groups: Groups = None,
    id: SignalId = None,
    as_json: AsJson = False,
) -> None:
    """Comment on a request, without deciding it."""
    from gatepost import Client
    from gatepost.cli.views import print_request

    client = await Client.connect()
    request = await client.comment(request_id, text, by=by, groups=groups or (), id=id)
    (print_json if as_json else print_request)(request)


async def reassign(
    request_id: RequestId,
    to: Annotated[str, typer.Option(metavar="NAME", help="Who gets the place.")],
    by: Author,
    groups: Groups = None,
    instead_of: Annotated[str | None, typer.Option(metavar="NAME", help="Whose place it is, if not yours.")] = None,
    comment: Annotated[str | None, typer.Option(metavar="TEXT", help="Why it is handed over.")] = None,
    id: SignalId = None,
    as_json: AsJson = False,
) -> None:
    """Hand a reviewer's place to another person."""
    from gatepost import Client
    from gatepost.cli.views import print_request

    client = await Client.connect()
    request = await client.reassign(
        request_id, to=to, by=by, groups=groups or (), instead_of=instead_of, comment=comment, id=id
    )
    (print_json if as_json else print_request)(request)


async def _watch(client: "Client", by: str | None, groups: Sequence[str], seconds: float, as_json: bool) -> None:
    """An outage is reported, and outlasted."""
    import asyncio
    from datetime import UTC, datetime

    from gatepost import Unavailable
    from gatepost.cli.views import print_inbox

    shown: object = None
    while True:
        try:
            requests = [request async for request in client.inbox(by=by, groups=groups)]
        except Unavailable as error:
            if shown is not Unavailable:
                say(f"{error.code}: {error} Trying again.", err=True)
            shown = Unavailable
        else:
            if (now := [request.model_dump() for request in requests]) != shown:
                if as_json:
                    print_json(requests, indent=None)
                else:
                    say()
                    say(clock(datetime.now(UTC)))
                    print_inbox(requests)
            shown = now
        await asyncio.sleep(seconds)
