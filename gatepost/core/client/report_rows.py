"""Reads the requests that one execution settled, each with what became of its action."""

from collections.abc import Iterable
from contextlib import suppress

from gatepost.core.client import history
from gatepost.core.client.backend import Backend
from gatepost.core.client.report_filter import ReportFilter, decided_by
from gatepost.core.client.run_view import RunView
from gatepost.core.model import ids
from gatepost.core.model.decisions import DecisionRecord
from gatepost.core.model.errors import NotFound
from gatepost.core.model.events import SETTLING, Event, EventKind
from gatepost.core.model.outcome import Ending, Outcome
from gatepost.core.model.request import Request, answer_of, kind_of, question_of


async def rows_of(backend: Backend, view: RunView, wanted: ReportFilter) -> dict[int, DecisionRecord]:
    """By the `seq` of the event that settled each."""
    copied = await _settled_before_reset(backend, view)
    settled = [
        (event, event.request)
        for event in view.events
        if event.kind in SETTLING
        and event.request is not None
        and event.request.id not in copied
        and wanted.matches(event.request, event.time)
    ]
    outcomes = _Outcomes(request for _, request in settled)
    await outcomes.read(backend, view)
    return {event.seq: _row(event, request, outcomes.found.get(request.id)) for event, request in settled}


async def _settled_before_reset(backend: Backend, view: RunView) -> set[str]:
    """A reset repeats what came before its point, and cancels what was open there, whatever had become of it.

    Those requests are reported from the execution that it replaced, for as long as that is kept.
    """
    found: set[str] = set()
    for execution_id in view.reset_from:
        with suppress(NotFound):
            found.update((await backend.read(view.run_id, execution_id, skip_context=True)).view.requests)
    return found


class _Outcomes:
    """Finds the outcomes of the calls that some requests approved."""

    def __init__(self, requests: Iterable[Request]) -> None:
        # Whoever asks with `allow` acts by themselves.
        self._approved = {
            each.id: each
            for each in requests
            if each.approved and kind_of(each).runs_action and each.graph != ids.APPROVAL
        }
        self.found: dict[str, Outcome] = {}

    async def read(self, backend: Backend, view: RunView) -> None:
        self._take(view.events)
        with suppress(NotFound):  # the run is being deleted
            while view.following and len(self.found) < len(self._approved):
                view = (await backend.read(view.run_id, view.following, skip_context=True)).view
                self._take(view.events)
            # A late report, or the execution that a reset made, is linked only from its own end.
            if view.closed and any(each not in self.found or self.found[each].unknown for each in self._approved):
                latest = (await backend.read(view.run_id, skip_context=True)).view
                self._take(await history.events(backend, latest, view.seq))

    def _take(self, events: Iterable[Event]) -> None:
        for event in events:
            request = self._approved.get(event.request_id or "")
            if request is None:
                continue
            known = self.found.get(request.id)
            if event.outcome and (known is None or known.unknown):
                self.found[request.id] = event.outcome
            elif known is None and (outcome := _without_report(event, request)):
                self.found[request.id] = outcome


def _without_report(event: Event, request: Request) -> Outcome | None:
    """The outcome of a call that was lost, or that never ran under this approval."""
    unknown = event.kind == EventKind.ACTION_UNKNOWN
    if not unknown and (event.kind != EventKind.ACTION_WITHHELD or event.code == "stalled"):
        return None
    return Outcome(
        id=request.id,
        action=request.action or "",
        params=request.params,
        status=Ending.FAILED,
        error=event.text if unknown else f"It was not run. {event.text}",
        request_id=request.id,
        unknown=unknown,
    )


def _row(event: Event, request: Request, outcome: Outcome | None) -> DecisionRecord:
    voted = event.kind not in (EventKind.REQUEST_EXPIRED, EventKind.REQUEST_CANCELLED) and bool(request.votes)
    return DecisionRecord(
        id=request.id,
        run_id=request.run_id,
        graph=request.graph,
        status=request.status,
        action=request.action,
        params=request.params,
        question=question_of(request),
        answer=answer_of(request) if voted and kind_of(request).takes_answer else None,
        started_by=request.started_by,
        decided_by=decided_by(request),
        comment=request.votes[-1].comment if voted else None,
        opened_at=request.opened_at,
        decided_at=event.time,
        not_before=request.not_before,
        grant=request.grant,
        outcome=outcome,
    )
