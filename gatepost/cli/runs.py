"""The commands that start, answer, read and operate on runs."""

from typing import TYPE_CHECKING, Annotated

import typer

from gatepost.cli.command import AsJson, Exit, RunId
from gatepost.cli.options import By, Groups, SignalId, Timeout, read_duration, read_json
from gatepost.cli.output import clock, print_json, print_table, say

if TYPE_CHECKING:
    from gatepost import Client, Request, Run
    from gatepost.core.model.run import RunSummary

TABLE_ROWS = 50

Target = Annotated[str, typer.Argument(metavar="RUN", help="A run's id, or the id of one of its requests.")]
NewId = Annotated[str | None, typer.Option("--run-id", metavar="ID", help="The new run's id.")]


async def start(
    graph: Annotated[str, typer.Argument(metavar="GRAPH", help="The graph's name.")],
    input: Annotated[str | None, typer.Argument(metavar="[INPUT]", help="The first message.")] = None,
    run_id: NewId = None,
    state: Annotated[str | None, typer.Option(metavar="JSON", help="The first state, as a map.")] = None,
    by: By = None,
    wait: Annotated[bool, typer.Option(help="Wait until the run pauses or ends.")] = True,
    timeout: Timeout = None,
    as_json: AsJson = False,
) -> None:
    """Start a run, and wait until it pauses or ends."""
    from gatepost import Client, TimedOut

    first, limit = read_json(state, "--state"), read_duration(timeout)
    client = await Client.connect()
    run = await client.start(graph, input, run_id=run_id, state=first, by=by)
    try:
        if wait:  # Started first, so that the id is known however the wait ends.
            run = await client.invoke(graph, input, run_id=run.run_id, state=first, by=by, timeout=limit)
    except TimedOut:
        raise TimedOut(f"Run {run.run_id} did not pause or end within {timeout}. It goes on.") from None
    _finish(run, as_json)


async def resume(
    target: Target,
    text: Annotated[str | None, typer.Argument(metavar="[TEXT]", help="The answer, such as approve.")] = None,
    data: Annotated[str | None, typer.Option(metavar="JSON", help="A typed answer.")] = None,
    request_id: Annotated[str | None, typer.Option("--request", metavar="ID", help="The request to answer.")] = None,
    message: Annotated[bool, typer.Option("--message", help="Send TEXT to a conversation instead.")] = False,
    by: By = None,
    groups: Groups = None,
    id: SignalId = None,
    timeout: Timeout = None,
    as_json: AsJson = False,
) -> None:
    """Answer a run's question, and wait until it pauses or ends."""
    from gatepost import Client, Invalid, Request

    answer, limit = read_json(data, "--data"), read_duration(timeout)
    if text is None and answer is None:
        raise Invalid("Give the answer as TEXT, or as --data JSON.")
    if message and (answer is not None or request_id):
        raise Invalid("--message takes TEXT alone. A message never answers a request.")
    client = await Client.connect()
    found = await _find(client, target)
    if isinstance(found, Request):
        if request_id not in (None, found.id):
            raise Invalid("Two requests are named. Give the id of one.")
        request_id = found.id
    if message:
        await client.send(found.run_id, text or "", by=by, id=id)
        return _finish(await client.wait(found.run_id, timeout=limit), as_json)
    texts = [] if text is None else [text]
    run = await client.resume(
        found.run_id, *texts, request_id=request_id, data=answer, by=by, groups=groups or (), id=id, timeout=limit
    )
    return _finish(run, as_json)


async def send(
    run_id: RunId,
    text: Annotated[str | None, typer.Argument(metavar="[TEXT]", help="The message, or a note on the event.")] = None,
    topic: Annotated[str | None, typer.Option("--topic", metavar="TOPIC", help="Send an event of this topic.")] = None,
    data: Annotated[str | None, typer.Option(metavar="JSON", help="The event's data.")] = None,
    by: By = None,
    id: SignalId = None,
    wait: Annotated[bool, typer.Option(help="Wait until the run pauses or ends.")] = True,
    timeout: Timeout = None,
    as_json: AsJson = False,
) -> None:
    """Send a run a message or an event. It never answers a request."""
    from gatepost import Client, Invalid

    value, limit = read_json(data, "--data"), read_duration(timeout)
    if topic is None and data is not None:
        raise Invalid("--data belongs to an event, so it needs --topic. To answer a question, use `gatepost resume`.")
    if topic is None and text is None:
        raise Invalid("Give a message as TEXT, or an event's --topic.")
    client = await Client.connect()
    run = await client.send(run_id.strip(), text, topic=topic, data=value, by=by, id=id)
    _finish(await client.wait(run.run_id, timeout=limit) if wait else run, as_json)


async def runs(
    graph: Annotated[str | None, typer.Option(metavar="NAME", help="Only this graph's.")] = None,
    status: Annotated[str | None, typer.Option("--status", metavar="STATUS", help="Such as waiting.")] = None,
    by: Annotated[str | None, typer.Option(metavar="NAME", help="Only those that this person started.")] = None,
    limit: Annotated[
        int | None, typer.Option(min=1, metavar="N", help=f"By default {TABLE_ROWS}, and with --json all.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List runs: open ones first, then the latest to end."""
    from gatepost import Client

    found: list[RunSummary] = []
    most = limit or (None if as_json else TABLE_ROWS)
    async for run in (await Client.connect()).runs(graph=graph, status=status, by=by):
        if len(found) == most:
            say(f"There are more than these {most}. Raise --limit to see them.", err=True)
            break
        found.append(run)
    if as_json:
        print_json(found)
    elif found:
        rows = [(run.run_id, run.graph, run.status, clock(run.started_at), clock(run.ended_at)) for run in found]
        print_table(["RUN", "GRAPH", "STATUS", "STARTED", "ENDED"], rows)
    else:
        say("No runs.")


async def show(
    target: Target,
    checkpoints: Annotated[bool, typer.Option("--checkpoints", help="List the steps that `fork` takes.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show a run, or a request. It needs no worker."""
    from gatepost import Client, Request
    from gatepost.cli.views import print_request, print_run, request_json
    from gatepost.core.client.delegate import DelegateClient

    client = await Client.connect()
    found = await _find(client, target)
    if checkpoints:
        await _show_checkpoints(client, found.run_id, as_json)
    elif isinstance(found, Request):
        request, view = await DelegateClient(client).request_with_view(found.id)
        if as_json:
            print_json(request_json(request, view.queued(request.id)))
        else:
            print_request(request, view.queued(request.id))
    else:
        view = await DelegateClient(client).view(found.run_id)
        run = view.run()
        if as_json:
            requests = [request_json(each, view.queued(each.id)) for each in run.requests]
            print_json(run.model_dump(mode="json", by_alias=True) | {"requests": requests})
        else:
            print_run(run, whole=True, queued={id: view.queued(id) for id in view.open})


async def cancel(
    run_id: RunId,
    reason: Annotated[str | None, typer.Option(metavar="TEXT", help="Why. It goes into the audit trail.")] = None,
    by: By = None,
    timeout: Timeout = None,
    as_json: AsJson = False,
) -> None:
    """End a run, and cancel its open requests."""
    from gatepost import Client, RunStatus, WrongStatus

    limit = read_duration(timeout)
    run = await (await Client.connect()).cancel(run_id.strip(), by=by, reason=reason, timeout=limit)
    if run.status is not RunStatus.CANCELLED:
        raise WrongStatus(f"Run {run.run_id} was not cancelled: it had already ended ({run.status}).")
    _finish(run, as_json)


async def retry(run_id: RunId, by: By = None, as_json: AsJson = False) -> None:
    """Go on with a failed run from its last checkpoint."""
    from gatepost import Client

    _finish(await (await Client.connect()).retry(run_id.strip(), by=by), as_json)


async def fork(
    source: RunId,
    step: Annotated[int | None, typer.Option(min=0, metavar="N", help="The checkpoint; by default the last.")] = None,
    run_id: NewId = None,
    by: By = None,
    as_json: AsJson = False,
) -> None:
    """Start a new run from a checkpoint of another."""
    from gatepost import Client

    _finish(await (await Client.connect()).fork(source.strip(), step=step, new_run_id=run_id, by=by), as_json)


async def _find(client: "Client", target: str) -> "Run | Request":
    """A run's own id may hold a `~` too, so the run is looked for first."""
    from gatepost import Invalid, NotFound

    try:
        return await client.get(target.strip())
    except (NotFound, Invalid):
        if "~" not in target:
            raise
    return await client.request(target.strip())


async def _show_checkpoints(client: "Client", run_id: str, as_json: bool) -> None:
    found = await client.checkpoints(run_id)
    if as_json:
        print_json(found)
    else:
        print_table(["STEP", "AFTER", "NEXT"], [(each.step, each.node, ", ".join(each.next)) for each in found])


def _finish(run: "Run", as_json: bool) -> None:
    from gatepost.cli.views import print_run

    if as_json:
        print_json(run)
    else:
        print_run(run)
    if run.status == "failed":
        raise typer.Exit(Exit.FAILED)
