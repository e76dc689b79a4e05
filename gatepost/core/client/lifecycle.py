"""Makes, copies and removes runs."""

from datetime import UTC, datetime
from uuid import uuid4

from pydantic import ValidationError

from gatepost.core.client import history
from gatepost.core.client.backend import Backend, Reader
from gatepost.core.client.run_view import RunView
from gatepost.core.client.succession import DELETED, take_place
from gatepost.core.engine.attempt_reports import REPORT_TIMEOUT
from gatepost.core.engine.cancel_note import CancelNote
from gatepost.core.engine.position import Position
from gatepost.core.model import ids, limits
from gatepost.core.model.errors import Invalid, NotFound, RunExists, WrongStatus, clip, describe
from gatepost.core.model.events import Event, EventKind
from gatepost.core.model.outcome import Ending
from gatepost.core.model.run import Checkpoint, RunStatus
from gatepost.core.model.serialization import Json, check_size, digest, dump
from gatepost.core.model.signals import Sender
from gatepost.core.model.start_input import fingerprint, read_start
from gatepost.core.protocol.activities import Origin
from gatepost.core.protocol.journal import CallSettled
from gatepost.core.protocol.snapshot import Snapshot
from gatepost.core.protocol.transitions import Propose, Stop
from gatepost.core.protocol.version import encode

DELETING = "The run is being deleted."


async def start(backend: Backend, graph: str, run_id: str | None, fields: dict[str, Json]) -> Reader:
    run_id = _run_id(graph, run_id)
    payload = dump(fields["input"] if fields.keys() == {"input"} and isinstance(fields["input"], str) else fields)
    check_size(
        len(payload),
        backend.context_bytes,
        "The start input",
        "Pass a reference, or configure a payload store.",
    )
    mine = fingerprint(graph, read_start(graph, [payload]))
    if execution_id := await backend.start(run_id, graph, [payload]):
        return await backend.follow(run_id, execution_id)
    reader = await backend.follow(run_id)
    if not reader.view.begun and reader.view.status is RunStatus.FAILED:
        # A start that was refused never became a run, and must not use up the id.
        await history.until(backend, reader, lambda view: view.closed)
        refused = reader.view.execution_id
        execution_id = await backend.start(run_id, graph, [payload], after=refused)
        if execution_id and (other := await take_place(backend, run_id, refused, execution_id)):
            raise RunExists(f"Someone else started run {run_id} meanwhile, and it is {other.status}.")
        reader = await backend.read(run_id, execution_id)
    if reader.view.fingerprint != mine:
        raise RunExists(f"Run {run_id} exists, and was started with another graph or input. Choose another run_id.")
    return reader


async def checkpoints(backend: Backend, run_id: str) -> list[Checkpoint]:
    found: list[Checkpoint] = []

    def keep(_: RunView, checkpoint: Checkpoint) -> None:
        found.append(checkpoint)

    async for _ in history.earlier(backend, (await backend.read(run_id, None, keep)).view, keep):
        pass
    return sorted(found, key=lambda checkpoint: checkpoint.step)


async def retry(backend: Backend, view: RunView, sender: dict[str, Json]) -> Reader:
    if view.status is not RunStatus.FAILED or not view.begun:
        why = "never began. Start it again" if view.status is RunStatus.FAILED else f"is {view.status}. Fork it instead"
        raise WrongStatus(f"Only a run that failed can be retried, and {view.run_id} {why}.")
    position = _rewound(view.position)
    if position.fault or any(isinstance(branch.cursor.next, Stop) for branch in position.root.leaves()):
        raise WrongStatus(f"A retry would fail the same way, so fork an earlier step. {view.error}")
    await _settle_late_calls(backend, view, position)
    snapshot = Snapshot(
        snapshot=1,
        cause="retry",
        previous=view.execution_id,
        sender=_sender(sender),
        origin=view.origin,
        seq=view.seq,
        position=position.stored(),
        requests=view.stored_requests(),
    )
    # A direct call that has failed returns its outcome, so to Temporal it has completed.
    execution_id = await backend.start(
        view.run_id, view.graph, _packed(backend, snapshot), after=view.execution_id, any_ending=view.graph == ids.CALL
    )
    latest = await take_place(backend, view.run_id, view.execution_id, execution_id) if execution_id else None
    reader = await backend.read(view.run_id, execution_id)
    if latest or (execution_id is None and reader.view.status is RunStatus.FAILED):
        raise WrongStatus(
            f"Someone else retried run {view.run_id} meanwhile, and it has ended again. Look at it first."
        )
    return reader


async def fork(backend: Backend, run_id: str, step: int | None, new_id: str | None, sender: dict[str, Json]) -> Reader:
    latest = (await backend.read(run_id)).view
    if latest.graph in ids.WITHOUT_GRAPH or not latest.begun:
        raise WrongStatus(f"Run {run_id} has no checkpoint to fork from.")
    # The last checkpoint was taken before its node's calls were settled, and would run them again.
    position = _detached(latest) if step is None else await _position_at(backend, latest, step)
    if step is None:
        await _settle_late_calls(backend, latest, position)
    point = b"%d" % step if step is not None else b"after %d" % position.step
    new_id, asker = _run_id(latest.graph, new_id), _sender(sender)
    origin = Origin(
        sender=latest.origin.sender if asker.by is None else asker,
        earlier=tuple(dict.fromkeys(filter(None, [*latest.origin.earlier, asker.by and latest.origin.sender.by]))),
        fingerprint=digest(b"fork", run_id.encode(), point),
        token=uuid4().hex[:12],
        started_at=latest.origin.started_at,
    )
    snapshot = Snapshot(
        snapshot=1, cause="fork", previous=run_id, sender=asker, origin=origin, position=position.stored()
    )
    reader = await backend.read(new_id, await backend.start(new_id, latest.graph, _packed(backend, snapshot)))
    if reader.view.fingerprint != origin.fingerprint:
        raise RunExists(f"Run {new_id} exists, and is not this fork. Choose another id.")
    return reader


async def delete(backend: Backend, view: RunView) -> None:
    run_id = view.run_id
    being_decided = any(map(view.queued, view.open)) and await backend.has_worker()
    if view.begun and (view.status is RunStatus.RUNNING or being_decided):
        raise WrongStatus(f"Run {run_id} is executing, and may be inside an action. Cancel it, then delete it.")
    # A vote may have come since the run was read. Once it is closed, its history shows every action that can start.
    await backend.terminate(run_id, DELETING)
    latest = (await backend.read(run_id, skip_context=True)).view
    if cut_off := await _cut_off_by_delete(backend, view, latest):
        raise WrongStatus(
            f"Run {run_id} started {cut_off.action} just now. It has been ended but not deleted, "
            "so that its trail can say what became of the action. It can be deleted in a minute."
        )
    view = latest
    before = [each.execution_id async for each in history.earlier(backend, view)]
    others = dict.fromkeys([*before, *view.reset_from, *await backend.executions(view.run_id)])
    others.pop(view.execution_id, None)
    if await backend.claim_successor(view.execution_id, DELETED) != DELETED:
        raise WrongStatus(f"Run {run_id} has gone on just now, and was not deleted. Look at it first.")
    # The latest goes last, so that a delete which is cut short can be made again.
    await backend.delete(view.run_id, [*reversed(others), view.execution_id])


def cancel_note(sender: dict[str, Json], reason: str | None) -> str:
    """Temporal keeps one text with a cancel, so who asked travels in it."""
    note = CancelNote(**dict(_sender(sender)), reason=reason and clip(reason, 1000))
    return dump(note).decode() if sender else note.reason or ""


async def _cut_off_by_delete(backend: Backend, seen: RunView, latest: RunView) -> Event | None:
    """An action that may be running: one given up since the run was `seen`, or just before by another delete."""
    again, recently = DELETING in (seen.error or ""), datetime.now(UTC) - REPORT_TIMEOUT
    for event in await history.events(backend, latest, 0 if again else seen.seq):
        if event.kind == EventKind.ACTION_UNKNOWN and (event.seq > seen.seq or event.time > recently):
            return event
    return None


async def _settle_late_calls(backend: Backend, view: RunView, position: Position) -> None:
    """Take for done each reopened call whose attempt finished too late to settle it.

    If the workers doubted the report, the call is asked about.
    """
    reopened = {
        f"{view.origin.token}-{branch.cursor.entry}-{index}": (branch.cursor.id, index, branch.cursor.next.calls[index])
        for branch in position.root.leaves()
        for index, settled in branch.cursor.settled.items()
        if settled.reopened and isinstance(branch.cursor.next, Propose)
    }
    for event in await history.events(backend, view) if reopened else ():
        late = event.outcome if event.kind == EventKind.ACTION_LATE else None
        if late and late.status is Ending.DONE and late.id in reopened:
            branch_id, index, call = reopened.pop(late.id)
            earlier = position.branches[branch_id].cursor.settled[index].outcome
            outcome = (earlier if late.unknown else late).model_copy(
                update={"id": call.id or late.id, "unknown": late.unknown}
            )
            settled = CallSettled(move="settled", branch=branch_id, index=index, outcome=outcome, reopened=late.unknown)
            position.apply(settled)


async def _position_at(backend: Backend, latest: RunView, step: int) -> Position:
    found: list[Position] = []

    def keep(view: RunView, checkpoint: Checkpoint) -> None:
        if checkpoint.step == step:
            found.append(_detached(view))

    if not 0 <= step <= latest.position.step:
        raise Invalid(f"Run {latest.run_id} has steps 0 to {latest.position.step}, and no other.")
    view = (await backend.read(latest.run_id, latest.execution_id, keep)).view
    before = history.earlier(backend, view, keep)
    while not found and await anext(before, None) is not None:
        pass
    if not found and step < latest.position.step:
        why = "is past the namespace's retention, or came before this run was forked"
        raise NotFound(f"Step {step} of run {latest.run_id} {why}.", "unknown_step")
    return found[0] if found else _detached(latest)


def _rewound(position: Position) -> Position:
    copy = Position(position.stored())
    copy.rewind()
    return copy


def _detached(view: RunView) -> Position:
    """A fork must outlive what the payload store holds for the run that it came from."""
    position = _rewound(view.position)
    for branch in position.branches.values():
        branch.context = branch.context.whole(view.fetched)
    return position


def _packed(backend: Backend, snapshot: Snapshot) -> list[bytes]:
    data = encode(snapshot)
    check_size(len(data), backend.context_bytes + limits.CONTEXT_BYTES // 2, "The checkpoint", "Fork an earlier step.")
    return [data]


def _sender(fields: dict[str, Json]) -> Sender:
    try:
        return Sender(**fields)
    except ValidationError as error:
        raise Invalid(describe(error)) from None


def _run_id(graph: str, given: str | None) -> str:
    if given is None:
        return f"{graph.removeprefix(ids.RESERVED)[:40]}-{uuid4().hex[:12]}"
    if ids.check_label(given, "The run id").startswith(ids.RESERVED):
        raise Invalid(f"A run id may not start with {ids.RESERVED!r}.")
    return given
