"""Keeps what listings and the Temporal UI show of a run up to date. It runs inside the workflow."""

import re
from typing import Any

from temporalio import workflow
from temporalio.common import RawValue, SearchAttributeKey

from gatepost.core.engine.scheduler import Scheduler
from gatepost.core.engine.waiting_for import DESCRIBED, in_a_line, other_waits, standing
from gatepost.core.model.request import Request, stage_policy
from gatepost.core.model.run import RunStatus
from gatepost.core.model.serialization import dump
from gatepost.core.model.times import in_words
from gatepost.core.protocol.snapshot import Phase
from gatepost.temporal.workflows.attributes import (
    ATTRIBUTES,
    AUDIENCE,
    INBOX,
    INDEX,
    NOTHING,
    REQUESTS,
    SETTLED,
    STARTER,
    STATUS,
    STOPPING,
    URGENCY,
    WAITING_FOR,
    Settled,
    age,
    audience_of,
    memo_of,
    ranks,
    sortable,
    starter,
)
from gatepost.temporal.workflows.payloads import raw

SUMMARY_BYTES = 190
DETAIL_BYTES = 600
_MARKUP = re.compile(r"[\\`*\[\]<>&|#]|://|www\.|(?<!\w)_|~.*~")

Attributes = dict[SearchAttributeKey[Any], str | list[str]]


def literal(text: str) -> str:
    """One short line that stays text for a reader of summaries, which Temporal defines as Markdown."""
    line = _line(text, SUMMARY_BYTES)
    return _code(line) if _MARKUP.search(line) else line


def _line(text: str, limit: int) -> str:
    text = text[: 2 * limit]
    if not text.isprintable():
        text = "".join(char if char.isprintable() else " " for char in text)
    line = " ".join(text.split())
    whole = line.encode()
    return line if len(whole) <= limit else whole[: limit - 3].decode(errors="ignore") + "…"


def _code(text: str) -> str:
    return f"`{_line(text, DETAIL_BYTES).replace('`', chr(39))}`"


def _details(request: Request) -> str:
    """A Markdown list, with every value in a code span."""
    facts = {
        "Request": request.id,
        "Parameters": None if request.params is None else dump(request.params).decode(),
        "Revision": str(request.revision) if request.revision > 1 else None,
        "Reviewers": ", ".join(stage_policy(request).reviewers or []),
        "Approved by": ", ".join(vote.by or "somebody" for vote in request.votes),
        "Claimed by": request.claimed_by,
        "Runs not before": request.not_before and in_words(request.not_before),
        "Expires": request.deadline and in_words(request.deadline),
    }
    return "\n".join(f"- {label}: {_code(value)}" for label, value in facts.items() if value)


class Display:
    """Each write costs the server about as much as a step, so only a change is written.

    Whether to write depends on the run alone, never on how its requests happen to be serialised.
    """

    def __init__(self, run: Scheduler, *, resumed: bool) -> None:
        self._run = run
        # A report reads an execution that continues a run, to find out whether those before it are still kept.
        self._continued_at = [run.info.started_at] if run.journal.seq else []
        self._attributes: Attributes = {}
        if resumed:
            # What the execution before this one wrote last, which Temporal has carried over.
            self._attributes = {STATUS: run.status[0].value} | self._wanted()
            # The index is written anew: that execution had its own last decision, and may have had an earlier engine.
            self._attributes |= {key: "" for key in INDEX if key in self._attributes}
        self._shown = self._facts() if resumed else ([], None)
        self._settled_shown = 0
        self._describe()

    def update(self) -> None:
        wanted, facts = self._wanted(), self._facts()
        keys: list[SearchAttributeKey[Any]] = [*ATTRIBUTES, *INDEX]
        updates = [
            key.value_set(wanted[key]) if key in wanted else key.value_unset()
            for key in keys
            if wanted.get(key) != self._attributes.get(key)
        ]
        if updates:
            workflow.upsert_search_attributes(updates)
        if facts != self._shown or self._settled_unseen():
            workflow.upsert_memo(self._memo(self._settled()))
            self._settled_shown = len(self._run.requests.settled_at)
            self._describe()
        self._attributes, self._shown = wanted, facts

    def memo(self) -> dict[str, RawValue]:
        """That of the execution which follows a rollover."""
        return self._memo(Settled(workflow.now(), workflow.now()))

    def _memo(self, settled: Settled) -> dict[str, RawValue]:
        memo = {
            WAITING_FOR: settled.attach(raw(dump(self._waiting_for()))),
            REQUESTS: raw(memo_of(self._run.requests.listed)),
        }
        return memo | ({STOPPING: raw(b"true")} if self._run.stopping else {})

    def _settled(self) -> Settled:
        times = [*self._continued_at, *self._run.requests.settled_at]
        return Settled(min(times, default=workflow.now()), max(times, default=None))

    def _settled_unseen(self) -> bool:
        """Whether the run has come to rest after a request that was never shown open, as under a grant."""
        run = self._run
        return self._at_rest() and len(run.requests.settled_at) > self._settled_shown and run.engine >= 2

    def _wanted(self) -> Attributes:
        run = self._run
        wanted: Attributes = {}
        if run.status[0] is not RunStatus.RUNNING or STATUS in self._attributes:
            wanted[STATUS] = run.status[0].value
        if run.requests.reviews:
            wanted[INBOX] = "open"
        if run.origin.sender.by:
            wanted[STARTER] = starter(run.origin.sender.by)
        return wanted | self._index() if run.position.rules.indexed and run.engine >= 2 else wanted

    def _index(self) -> Attributes:
        task_queue, index = workflow.info().task_queue, Attributes()
        if requests := self._run.requests.listed:
            index = {URGENCY: sortable(task_queue, min(ranks(requests))), AUDIENCE: audience_of(requests)}
        if self._at_rest():
            latest = self._settled().latest
            index[SETTLED] = sortable(task_queue, age(latest)) if latest else NOTHING
        return index

    def _at_rest(self) -> bool:
        return self._run.status[0] in (RunStatus.WAITING, RunStatus.STALLED)

    def _facts(self) -> tuple[list[object], str | None]:
        return [*self._run.requests.listed], self._waiting_for()

    def _waiting_for(self) -> str | None:
        return in_a_line(self._run.requests.listed, self._other_waits())

    def _other_waits(self) -> list[str]:
        run = self._run
        listening = any(
            job.phase is Phase.LISTEN and key not in run.jobs.waiting for key, job in run.jobs.by_key.items()
        )
        waits = other_waits(len(run.requests.reviews), run.jobs.stall_reason, listening, run.waits.in_words())
        waits += ["its actions to report, and then it ends"] if run.stopping and run.jobs.running else []
        return waits

    def _describe(self) -> None:
        parts = [f"{_code(standing(each))}\n\n{_details(each)}" for each in self._run.requests.listed[:DESCRIBED]]
        parts += map(_code, self._other_waits())
        workflow.set_current_details("\n\n".join(f"Waiting for {part}" for part in parts))
