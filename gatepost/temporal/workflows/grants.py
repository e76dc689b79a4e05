"""The workflow that counts the grants of one action. Its rules are in `core/engine/grant_counter.py`.

The first signal starts it, and it ends with the last lease. No user code and no CEL runs in it.
"""

from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta

from pydantic import ConfigDict, TypeAdapter
from temporalio import workflow
from temporalio.common import RawValue, RetryPolicy

from gatepost.core.engine.grant_counter import GrantCounter
from gatepost.core.model.grant import GRANTS
from gatepost.core.model.receipt import Code
from gatepost.core.model.signals import WAKE
from gatepost.core.protocol.activities import QUICK_TIMEOUT, RECORD
from gatepost.core.protocol.grant_records import (
    Answer,
    Confirm,
    CounterState,
    Draw,
    GrantsInForce,
    SignalCheck,
    SignalInput,
)
from gatepost.core.protocol.version import Versioned, decode
from gatepost.temporal.workflows.payloads import raw, unwrap, wrap

CHECK_GRANT = "gatepost.check-grant"
ASK = "ask"
IN_FORCE = "in_force"
"""The key of the memo, from which a worker reads the grants in one call that wakes nothing."""
ROLLOVER_EVENTS = 2_000
ROLLOVER_BYTES = 4_000_000
AWAITS_GRANT = timedelta(minutes=1)
"""After `WAKE`, it stays open for this long. A grant is signed for one counter, which must be there first."""

_NO_STATE = raw(b"{}")
_QUESTIONS: TypeAdapter[Draw | Confirm] = TypeAdapter(Draw | Confirm, config=ConfigDict(defer_build=True))
_WAS_RESET = "The workflow that counts this action's grants was reset in Temporal, so their counts cannot be trusted."


@dataclass
class _Asked:
    question: Draw | Confirm
    answer: Answer | None = None


@workflow.defn(name=GRANTS, sandboxed=False)
class GrantsWorkflow:
    @workflow.init
    def __init__(self, state: RawValue = _NO_STATE) -> None:
        info = workflow.info()
        self._action = info.workflow_id.rpartition("/")[2]
        carried = unwrap(state if info.continued_run_id else _NO_STATE)
        self._counter = GrantCounter(self._action, decode(CounterState, carried, "The grants' state"), _random)
        self._signals: deque[SignalInput] = deque()
        self._asked: list[_Asked] = []
        self._received = 0
        self._open_until = workflow.now()
        self._listed = self._in_force()
        self._was_reset = False
        workflow.register_random_seed_callback(self._on_reset)

    @workflow.signal(dynamic=True)
    def signal(self, name: str, args: Sequence[RawValue]) -> None:
        payload = unwrap(args[0]) if len(args) == 1 else b"null"
        if name == WAKE:
            self._open_until = workflow.now() + AWAITS_GRANT
        else:
            self._signals.append(SignalInput(action=self._action, name=name, payload=payload, index=self._received))
        self._received += 1

    @workflow.update(name=ASK)
    async def ask(self, question: RawValue) -> RawValue:
        self._asked.append(asked := _Asked(_read_question(question)))
        await workflow.wait_condition(lambda: asked.answer is not None)
        return wrap(asked.answer)

    @ask.validator
    def _require_readable(self, question: RawValue) -> None:
        _read_question(question)

    @workflow.run
    async def run(self, state: RawValue = _NO_STATE) -> None:
        while True:
            await workflow.wait_condition(lambda: self._has_input() or workflow.all_handlers_finished())
            if not self._has_input():
                if (due := self._due()) is None:
                    return
                if _is_long():
                    workflow.continue_as_new(wrap(self._counter.state()), memo={IN_FORCE: wrap(self._listed)})
                with suppress(TimeoutError):
                    left = max(due - workflow.now(), timedelta(milliseconds=1))
                    await workflow.wait_condition(self._has_input, timeout=left, timeout_summary="A lease ends")
            await self._serve()

    async def _serve(self) -> None:
        """Signals go first, so that no call overtakes a revocation. An answer goes out only once it is recorded."""
        while self._signals:
            await self._judge(self._signals.popleft())
        now, waiting, self._asked = workflow.now(), self._asked, []
        if self._was_reset:
            self._counter.revoke_all(_WAS_RESET, now)
        self._counter.tick(now)
        answers = [self._counter.answer(each.question, now) for each in waiting]
        await self._record()
        for asked, answer in zip(waiting, answers, strict=True):
            asked.answer = answer

    async def _judge(self, signal: SignalInput) -> None:
        check = decode(SignalCheck, await _local(CHECK_GRANT, signal, "Read a signal"), "The check of a signal")
        if self._was_reset:  # Temporal sends the old signals again, and each grant would be as good as new
            check = check.model_copy(update={"code": Code.INVALID, "message": _WAS_RESET})
        self._counter.take(signal.name, signal.payload, check, workflow.now())
        await self._record()

    async def _record(self) -> None:
        in_force = self._in_force()
        if [each.id for each in in_force.grants] != [each.id for each in self._listed.grants]:
            self._listed = in_force
            workflow.upsert_memo({IN_FORCE: wrap(in_force)})
        if page := self._counter.page():
            await _local(RECORD, page, page.events[-1].kind if page.events else "A signal came again")

    def _due(self) -> datetime | None:
        return self._counter.due() or (self._open_until if workflow.now() < self._open_until else None)

    def _in_force(self) -> GrantsInForce:
        return GrantsInForce(grants=tuple(self._counter.in_force()))

    def _has_input(self) -> bool:
        return bool(self._signals or self._asked or (self._was_reset and self._counter.due()))

    def _on_reset(self, _: int) -> None:
        self._was_reset = True


def _read_question(question: RawValue) -> Draw | Confirm:
    return decode(_QUESTIONS, unwrap(question), "The question")


async def _local(name: str, record: Versioned, summary: str) -> bytes:
    handle = workflow.start_local_activity(
        name,
        wrap(record),
        start_to_close_timeout=QUICK_TIMEOUT,
        retry_policy=RetryPolicy(maximum_interval=QUICK_TIMEOUT),
        result_type=RawValue,
        summary=summary,
    )
    # A condition is looked at after all else that came with the result, on a replay as the first time.
    await workflow.wait_condition(handle.done)
    return unwrap(handle.result())


def _is_long() -> bool:
    info = workflow.info()
    return info.get_current_history_length() >= ROLLOVER_EVENTS or info.get_current_history_size() >= ROLLOVER_BYTES


def _random() -> str:
    return f"{workflow.random().getrandbits(48):012x}"
