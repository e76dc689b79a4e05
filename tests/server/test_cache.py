"""Many callers are served from one copy of the listing."""

from gatepost import Policy
from gatepost.server.access import Access
from gatepost.server.caller import Caller, Scope


async def test_one_copy_of_the_listing_gives_each_caller_their_own_queue_and_shows_a_vote_at_once(office):
    async def queue(name, *groups, scope=Scope.REVIEW, everything=False):
        access = Access(site, Caller(name=name, groups=groups, scopes={scope}))
        return {each.action for each in (await access.inbox(lambda _: True, everything=everything)).requests}

    site = office.api.state.site
    site.open_requests._whole._pause = 60
    pay = await office.client.allow("Pay?", "pay", {}, policy=Policy(reviewers=["group:finance"], quorum=2), by="ben")
    await office.client.allow("Sell?", "sell", {}, policy=Policy(reviewers=["group:sales"]))
    for _ in range(2):
        assert await queue("ana", "finance") == {"pay"}
        assert await queue("ana", "sales") == {"sell"}
        assert await queue("ana", "finance", scope=Scope.START) == set()
        assert await queue("ben", "finance") == set()
        assert await queue("ben", "finance", everything=True) == {"pay"}

    (await office.ana.post(f"/api/approvals/{pay.id}/approve", json={})).raise_for_status()
    assert await queue("ana", "finance") == set()
    assert await queue("cem", "finance") == {"pay"}
