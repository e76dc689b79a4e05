import asyncio
import csv
import io

from tests.core.client.test_decisions import answer, quiz, report


async def test_the_report_is_a_table_a_list_or_a_sheet_and_text_stays_text(gatepost, temporal):
    client = await temporal.serve(quiz())
    request = await client.allow("Pay?", "pay", {"to": "\x1b[2J"}, by="@sam")
    await client.reject(request.id, by="ben", comment="=1+1")
    question = await answer(client, (await client.invoke("quiz")).run_id, "007")
    await report(client, 2)
    await temporal.stop()

    table, listing, sheet, refused = await asyncio.gather(
        gatepost("decisions"),
        gatepost("decisions", "--json", "--since", "yesterday", "--by", "BEN"),
        gatepost("decisions", "--format", "csv"),
        gatepost("decisions", "--format", "csv", "--status", "open", code=2),
    )
    assert [line.split()[2] for line in table.out.splitlines()[1:]] == [question, request.id]
    assert "\x1b" not in table.out
    assert [(row["id"], row["comment"]) for row in listing.json] == [(request.id, "=1+1")]
    answered, rejected = csv.DictReader(io.StringIO(sheet.out.removeprefix("\ufeff")))
    assert (answered["answer"], answered["decided_by"]) == ("'007", "ana")
    assert (rejected["status"], rejected["comment"], rejected["started_by"]) == ("rejected", "'=1+1", "'@sam")
    assert (refused.out, "No settled request" in refused.err) == ("", True)
