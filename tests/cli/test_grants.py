"""Standing approvals on the command line, and in an export."""

import json

from tests.audit.test_export import rows
from tests.core.client.test_grants import passes, serve

ANA = ("--by", "ana", "--group", "finance")


async def test_a_grant_is_made_listed_revoked_and_exported_with_its_uses(temporal, gatepost, tmp_path):
    client = await serve(temporal)
    bounds = ("--lease", "1 Hour", "--where", 'params.order != "\x1b[2J"', "--uses", "3")
    assert "as in amount=500" in (await gatepost("grant", "refund", *bounds, "--budget", "500", *ANA, code=2)).err
    id = (await gatepost("grant", "refund", *bounds, "--budget", " amount = 99.50", *ANA, "--json")).json["id"]
    assert await passes(client, 40)
    table = (await gatepost("grants")).out
    assert "2 of 3 uses, amount 59.50 of 99.50" in table
    assert "\x1b" not in table
    assert "revoked" in (await gatepost("revoke", id, *ANA)).out
    assert (await gatepost("grants")).out == "No standing approvals were found.\n"
    await temporal.stop()

    sheet = rows((await gatepost("audit", id, "--format", "csv")).out)
    assert [(row["kind"], row["grant"]) for row in sheet] == [
        (f"grant.{how}", id) for how in ("made", "used", "revoked")
    ]
    await gatepost("audit", "--from", "yesterday", "-o", "all.jsonl")
    await gatepost("audit", "verify", "all.jsonl")
    events = [json.loads(line)["event"] for line in (tmp_path / "all.jsonl").read_text().splitlines()[1:-1]]
    approved, used = (
        next(each for each in events if each["kind"] == kind) for kind in ("request.approved", "grant.used")
    )
    assert (approved["request"]["grant"], approved["request_id"]) == (used["run_id"], used["request_id"])
    assert used["request_id"] in (await gatepost("audit", id)).out
    assert (used["grant"]["budget_left"], "grant" in approved) == ({"amount": "59.50"}, False)
