"""Keeps what listings and the Temporal UI show of a run up to date. It runs inside the workflow."""

import re

from temporalio import workflow
from temporalio.common import RawValue, SearchAttributeKey

from gatepost.core.data import dump
from gatepost.core.errors import clip
from gatepost.core.request import title
from gatepost.core.run import RunStatus
from gatepost.core.scheduler import Scheduler
from gatepost.temporal.payloads import raw
from gatepost.temporal.visibility import INBOX, REQUESTS, STARTER, STATUS, WAITING_FOR, memo_of, starter

SUMMARY_BYTES = 190


def literal(text: str) -> str:
    """One short line that the Temporal UI, which reads summaries as Markdown, shows as it is."""
    line = " ".join("".join(char if char.isprintable() else " " for char in text[:400]).split())
    if re.search(r"[\\`*\[\]<>&|#]|://|www\.|(?<!\w)_|~.*~", line):
        return f"`{_fit(line.replace('`', chr(39)))}`"
    return _fit(line)


def _fit(line: str) -> str:
    whole = line.encode()
    return line if len(whole) <= SUMMARY_BYTES else whole[: SUMMARY_BYTES - 3].decode(errors="ignore") + "…"


class Display:
    """Each write costs the server about as much as a step, so only a change is written.

    Whether to write depends on the run alone, never on how its requests happen to be serialised.
    """

    def __init__(self, run: Scheduler, *, resumed: bool) -> None:
        self._run = run
        self._attributes: dict[SearchAttributeKey[str], str] = {}
        if resumed:
            # What the execution before this one wrote last, which Temporal has carried over.
            self._attributes = {STATUS: run.status[0].value} | self._wanted()
        self._shown = self._facts() if resumed else ([], None)
        self._describe()

    def update(self) -> None:
        wanted, facts = self._wanted(), self._facts()
        updates = [
            key.value_set(wanted[key]) if key in wanted else key.value_unset()
            for key in (STATUS, INBOX, STARTER)
            if wanted.get(key) != self._attributes.get(key)
        ]
        if updates:
            workflow.upsert_search_attributes(updates)
        if facts != self._shown:
            workflow.upsert_memo(self.memo())
            self._describe()
        self._attributes, self._shown = wanted, facts

    def memo(self) -> dict[str, RawValue]:
        return {WAITING_FOR: raw(dump(self._waiting_for())), REQUESTS: raw(memo_of(self._run.desk.requests))}

    def _wanted(self) -> dict[SearchAttributeKey[str], str]:
        run = self._run
        wanted = {}
        if run.status[0] is not RunStatus.RUNNING or STATUS in self._attributes:
            wanted[STATUS] = run.status[0].value
        if run.desk.reviews:
            wanted[INBOX] = "open"
        if run.origin.sender.by:
            wanted[STARTER] = starter(run.origin.sender.by)
        return wanted

    def _facts(self) -> tuple[list[object], str | None]:
        return [*self._run.desk.requests], self._waiting_for()

    def _waiting_for(self) -> str | None:
        run = self._run
        waits = [clip(title(request), 200) for request in run.desk.requests[:3]]
        waits += [f"{len(run.desk.reviews) - 3} more"] if len(run.desk.reviews) > 3 else []
        waits += [f"a deploy: {clip(reason, 300)}"] if (reason := run.agenda.stall_reason) else []
        waits += ["the next message"] if any(job.stage == "listen" for job in run.agenda.jobs.values()) else []
        return "; ".join(waits) or None

    def _describe(self) -> None:
        waiting_for = self._waiting_for()
        ids = "".join(f"\n\n{literal(request.id)}" for request in self._run.desk.requests[:3])
        workflow.set_current_details(f"Waiting for {literal(waiting_for)}{ids}" if waiting_for else "")
