"""Votes as the server sends them for a click in Slack."""

from gatepost.core.client.delegate import DelegateClient
from gatepost.core.model.signing import call_digest
from tests.histories.features.recording import ends, feature
from tests.histories.features.signing import trusting
from tests.signing.parts import FINANCE, ask, bank


@feature
async def signed_votes_by_slack(stage, run_id):
    with trusting() as keys:
        await stage.serve(bank([]))
        request, server = await ask(stage, run_id), DelegateClient(keys.client(stage), via="slack")
        vote = {"decision": "approve", "comment": "Fine by me", "revision": 1, **FINANCE}
        for name in ("ana@example.com", "ben@example.com"):
            await server.signal_request(request.id, vote, by=name, seen=call_digest(request))
        await ends(stage, run_id)
