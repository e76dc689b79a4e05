"""`gatepost call`."""

from typing import Annotated

import typer

from gatepost.cli.command import AsJson, Exit
from gatepost.cli.options import By, Timeout, read_duration, read_json
from gatepost.cli.output import print_json, say
from gatepost.cli.times import with_local_times


async def call(
    name: Annotated[str, typer.Argument(metavar="NAME", help="One of the app's actions.")],
    params: Annotated[str | None, typer.Argument(metavar="[PARAMS]", help="Its parameters, as a JSON map.")] = None,
    run_id: Annotated[
        str | None, typer.Option("--run-id", metavar="ID", help="The same id again is the same call.")
    ] = None,
    reason: Annotated[str | None, typer.Option(metavar="TEXT", help="Why, for the reviewers.")] = None,
    not_before: Annotated[
        str | None, typer.Option(metavar="TIME", help="Review it now and run it then, as in 2031-01-31T02:00+01:00.")
    ] = None,
    by: By = None,
    wait: Annotated[bool, typer.Option(help="Wait for the reviewers, and for the outcome.")] = True,
    timeout: Timeout = None,
    as_json: AsJson = False,
) -> None:
    """Have an action reviewed and run, and print its outcome."""
    from gatepost import Client
    from gatepost.cli.views import print_run
    from gatepost.core.client.delegate import DelegateClient
    from gatepost.core.model.times import point_in_time

    given, limit = read_json(params, "PARAMS"), read_duration(timeout)
    time = None if not_before is None else point_in_time(not_before)
    client = DelegateClient(await Client.connect())
    started = await client.start_call(name, given, run_id=run_id, by=by, reason=reason, not_before=time)
    run = await client.call_paused(started, limit)
    if wait and not run.status.ended:
        waits_for = (
            ", ".join(request.id for request in run.requests) or run.error or with_local_times(run.waiting_for or "")
        )
        say(f"Run {run.run_id} waits for {waits_for}. It goes on if you stop this command.", err=True)
        run = await client.result(run.run_id, timeout=limit)
    if as_json:
        print_json(run)
    else:
        print_run(run)
    if run.outcome and run.outcome.status != "done":
        raise typer.Exit(Exit.FAILED)
