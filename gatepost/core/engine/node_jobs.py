"""The life of a node's step: run it, apply its result, and put its question."""

from __future__ import annotations

from gatepost.core.engine.branch import Branch
from gatepost.core.engine.run_state import RunState
from gatepost.core.model.errors import clip
from gatepost.core.model.events import EventKind
from gatepost.core.model.message import Message
from gatepost.core.model.outcome import Ending, Reply
from gatepost.core.model.request import Request, RequestStatus, deciders
from gatepost.core.model.run import RunStatus
from gatepost.core.model.serialization import Json, dump
from gatepost.core.model.signals import Decision
from gatepost.core.protocol.activities import (
    NODE_TIMEOUT,
    QUICK_TIMEOUT,
    ROUTE,
    ActivityTask,
    CheckResult,
    Failure,
    StepInput,
)
from gatepost.core.protocol.context_data import StoredContext
from gatepost.core.protocol.journal import NodeEnded, ReplyReceived, ResultApplied
from gatepost.core.protocol.packing import PackedSize
from gatepost.core.protocol.snapshot import Job
from gatepost.core.protocol.transitions import Ask, Fork, Go, Retry, Route, Stall, StepResult, rules_digest

INLINE_BYTES = 2_000
"""A context up to this size is written into the activity's input, where the Temporal UI shows it."""


class NodeJobs:
    """The part of the scheduler that deals with jobs that have no `call`."""

    def __init__(self, run: RunState) -> None:
        self._run = run

    def task(self, job: Job, id: str, *, locally: bool) -> ActivityTask:
        run = self._run
        branch = run.position.branches[job.branch]
        next, context, reply = branch.cursor.next, branch.context, branch.cursor.reply
        if isinstance(next, Fork):
            return self._rejoin(branch, id)
        to = job.target or (next.to if isinstance(next, Go) else None)
        local = to is None or (locally and to.local and not job.tried_locally)
        inline = not local and not context.parts and context.size + context.extra_size <= INLINE_BYTES
        step = self._input(
            branch,
            context=context.contents() if inline else context.digest,
            node=next.node if isinstance(next, Route) else branch.node,
            route=next if isinstance(next, Route) else None,
            reply=reply if isinstance(next, Go) else None,
            received=branch.cursor.received if isinstance(next, Go) else None,
            forks=branch.forks,
        )
        if isinstance(next, Route):
            return ActivityTask(
                id, ROUTE, step, True, QUICK_TIMEOUT, Retry(), f"After {next.node}: {next.ending}", context
            )
        assert to
        # A local node gets one local attempt: waiting out a backoff there would hold up the whole run.
        retry = to.retry
        if local or (job.tried_locally and retry.attempts):
            retry = retry.model_copy(update={"attempts": 1 if local else retry.attempts - 1})
        timeout = to.timeout or (QUICK_TIMEOUT if to.local else NODE_TIMEOUT)
        summary = f"Step {run.position.step + 1}" + (f", with the reply of {reply.by or 'a person'}" if reply else "")
        return ActivityTask(id, branch.node, step, local, timeout, retry, summary, context)

    def _rejoin(self, owner: Branch, id: str) -> ActivityTask:
        source = owner.split.source
        forks, joins = (*owner.forks, source), tuple(owner.arrivals)
        step = self._input(owner, context=StoredContext(), node=source, rejoin=joins, forks=forks)
        return ActivityTask(id, ROUTE, step, True, QUICK_TIMEOUT, Retry(), f"Find the joins of the fork from {source}")

    def _input(self, branch: Branch, **own: Json) -> StepInput:
        run = self._run
        about: Json = {"run_id": run.run_id, "graph": run.graph, "key": run.key(branch), "joins": branch.joins}
        return StepInput(task="step", rules=rules_digest(run.position.rules), **about, **own)

    def finished(self, job: Job, task: ActivityTask, result: StepResult | Failure) -> None:
        run = self._run
        branch = run.position.branches[job.branch]
        node, next = branch.node, branch.cursor.next
        if isinstance(result, StepResult) and isinstance(result.next, Stall):
            run.jobs.stall(job, result.next.reason, node)
            return
        run.jobs.clear_stall(job, node)
        if isinstance(result, Failure):
            self._failed(job, task, result)
            return
        run.jobs.drop(job)
        if isinstance(next, Go):
            said = result.changes.messages[-1].text if result.said else result.text or result.error
            kind = result.ending or {"ask": "interrupted"}.get(result.next.do, result.next.do)
            run.journal.event(
                EventKind.NODE_FINISHED, node=node, step=run.position.step + 1, code=kind, text=said and clip(said, 80)
            )
        move = ResultApplied(move="took", branch=job.branch, task=task.id, preview_error=self._preview_error(result))
        run.journal.move(move)
        run.follow(run.position.apply_result(branch, move.fitted(result)), f"the result of node {node!r}")

    def _preview_error(self, result: StepResult) -> str | None:
        """Why the preview of a question does not fit."""
        if not (isinstance(ask := result.next, Ask) and ask.preview and ask.preview.blocks):
            return None
        grown = len(dump(result.changes)) + PackedSize().add(ask.model_copy(update={"preview": None}), 3)
        return self._run.fitting(ask.preview, beside=grown).error

    def ask(self, job: Job) -> None:
        ask = self._run.position.branches[job.branch].cursor.next
        assert isinstance(ask, Ask)
        self._run.jobs.put(job)
        texts: Json = dict.fromkeys(("prompt", "reason", "explanation"), ask.reason)
        flags: Json = {"bars_starter": ask.bars_starter, "takes_text": ask.takes_text} if self._run.engine >= 2 else {}
        shown: Json = {"params": ask.params, "form": ask.form, "policy": ask.policy, "preview": ask.preview}
        self._run.ask(job, model=ask.model, **shown, **texts, **flags)

    def answered(self, job: Job, request: Request, decision: Decision | None, checked: CheckResult) -> None:
        self._run.jobs.drop(job)
        if decision is None:
            error = f"Nobody answered before the deadline: {clip(request.reason, 200)}"
            self._run.make(NodeEnded(move="ended", branch=job.branch, ending=Ending.EXPIRED, error=error))
            return
        text = decision.said if decision.said is not None else decision.comment or ""
        reply = Reply(
            text=text,
            data=checked.data,
            by=deciders(request),
            approved=request.approved,
            rejected=request.status is RequestStatus.REJECTED,
        )
        if decision.said is None and not text:
            text = decision.decision or "" if checked.data is None else dump(checked.data).decode()
        elif decision.said is None and decision.decision:
            text = f"{decision.decision}: {text}"
        messages = tuple(each.model_copy(update={"by": decision.by}) for each in decision.messages) or (
            Message(role="user", text=text, by=decision.by, data=checked.data),
        )
        self._run.make(ReplyReceived(move="replied", branch=job.branch, reply=reply, messages=messages), "the answer")

    def _failed(self, job: Job, task: ActivityTask, failure: Failure) -> None:
        run = self._run
        branch = run.position.branches[job.branch]
        next = branch.cursor.next
        fatal = failure.how == "fatal" or not isinstance(next, Go)
        retried = isinstance(next, Go) and (job.target or next.to).retry.attempts != 1
        if retried and task.local and not (fatal or failure.final):
            job.tried_locally = True
            run.jobs.put(job)
            return
        error = f"Node {branch.node!r} failed: {failure.message}"
        run.jobs.drop(job)
        run.journal.event(EventKind.NODE_FAILED, node=branch.node, text=error)
        if fatal:
            run.stop(RunStatus.FAILED, error, code=failure.code)
            return
        run.make(NodeEnded(move="ended", branch=job.branch, ending=Ending.FAILED, error=error))
