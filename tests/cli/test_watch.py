"""`gatepost watch`."""

from tests.cli.shell import GATEPOST
from tests.server.writing import Writer


async def test_watch_shows_each_attempt_as_text_and_then_the_run(temporal, gatepost, run_id):
    writer = Writer(["Dear\x1b[2J", "\nAna"])
    await (await temporal.serve(writer.app)).start("letter", run_id=run_id)
    async with gatepost.open(*GATEPOST, "watch", run_id) as watch:
        for shown in ["\n    Dear ", "\n    Dear Bob", "\nwrite, attempt 2", "\n    Dear\\x1b[2J\n    Ana"]:
            await watch.shows(shown)
            writer.saw()
        assert await watch.exited() == 0
        assert "Dear Ana." in watch.screen
