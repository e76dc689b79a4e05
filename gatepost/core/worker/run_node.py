"""Runs one node, and turns its `Result` into data: the changes, and where the branch goes next."""

from dataclasses import dataclass, replace
from typing import Any

from pydantic import BaseModel

from gatepost.core.graph import state_model
from gatepost.core.graph.action import Call
from gatepost.core.graph.app import Deployment
from gatepost.core.graph.compiled import CompiledGraph, scope_of
from gatepost.core.graph.context import Context
from gatepost.core.graph.graph import Node
from gatepost.core.graph.invoke import invoke
from gatepost.core.graph.result import Result, Returned
from gatepost.core.model import limits
from gatepost.core.model.changes import Changes, Write
from gatepost.core.model.errors import Invalid, Unavailable, brief, clip, format_errors, suggest
from gatepost.core.model.feasibility import check_feasible
from gatepost.core.model.log import log
from gatepost.core.model.message import Message
from gatepost.core.model.outcome import Declined, Ending, Unfit
from gatepost.core.model.policy import Policy, amended, any_one_of, approvals_needed, inherit
from gatepost.core.model.serialization import check_size, dump, plain
from gatepost.core.model.start_input import Allow
from gatepost.core.protocol.activities import StepInput
from gatepost.core.protocol.context_data import ContextData
from gatepost.core.protocol.transitions import (
    Ask,
    Go,
    MigratedJoins,
    Next,
    Propose,
    Route,
    Rules,
    StepResult,
    Stop,
    Target,
    rules_digest,
    stall,
)
from gatepost.core.worker import call_validation, forms
from gatepost.core.worker.failures import Fatal
from gatepost.core.worker.form_schema import form_of
from gatepost.core.worker.host import Host, load_context
from gatepost.core.worker.join_migration import check_joined, migrate_join
from gatepost.core.worker.policy_warnings import warn_for_question
from gatepost.core.worker.previews import captured
from gatepost.core.worker.replies import read_verdict
from gatepost.core.worker.routing import Router
from gatepost.core.worker.served_app import ServedApp
from gatepost.core.worker.waiting import listen_of, sleep_of

PROMPT_LENGTH = 2_000


async def run_node(served: ServedApp, task: StepInput, host: Host) -> StepResult:
    compiled = served.app.graphs.get(task.graph)
    if compiled is None:
        return StepResult(next=stall(f"The deployed app has no graph {task.graph!r}."))
    try:
        context = await load_context(task, host)
    except Unavailable as error:
        return StepResult(next=stall(f"Node {task.node!r} cannot run. {error}"))
    rules = served.rules(compiled)
    step_result = await Step(served.app, compiled, rules, served.deps, task, context, host).run()
    log().debug("node finished", next=step_result.next.do)
    return step_result if rules_digest(rules) == task.rules else step_result.model_copy(update={"rules": rules})


@dataclass
class Step:
    app: Deployment
    compiled: CompiledGraph
    rules: Rules
    deps: Any
    task: StepInput
    context: ContextData
    host: Host

    async def run(self) -> StepResult:
        task = self.task
        try:
            if not task.rejoin:
                check_joined(self.compiled, task.node, task.joins)
            joins = tuple(migrate_join(self.compiled, task.forks, task.joins, join) for join in task.rejoin)
        except Invalid as error:
            return StepResult(next=stall(str(error)))
        if joins:
            return StepResult(next=MigratedJoins(do="rejoined", before=task.rejoin, joins=joins))
        return await self._step()

    async def _step(self) -> StepResult:
        task = self.task
        if task.node not in (self.compiled.edges if task.route else self.compiled.nodes):
            known = suggest(task.node, self.compiled.nodes)
            return StepResult(next=stall(f"The deployed graph {task.graph!r} has no node {task.node!r}. {known}"))
        node = self.compiled.nodes.get(task.node)
        models = [*filter(None, node.models if node else [self.compiled.models[scope_of(task.node)]])]
        try:
            bag = self.context.state
            filled = [write for model in models for write in state_model.defaults(state_model.typed(model, bag), bag)]
        except Invalid as error:
            return StepResult(next=stall(f"Node {task.node!r} cannot run. {error}"))
        if task.probe:
            return StepResult(next=Go(do="go", to=self._target))
        # Defaults are fixed before the node sees them: a factory would give another value each time.
        self.context = self.context.changed(Changes(state=tuple(filled)), None)
        result = None if task.route or node is None else await self._call(node)
        try:
            if task.route:
                next = await self._route(task.route)
                ends = isinstance(next, Stop) and next.ending is Ending.REJECTED
                text = _rejection(self.context) if ends else None
                return StepResult(next=next, changes=Changes(state=tuple(filled)), text=text)
            assert node
            return await self._read(node, _returned(result), models, filled)
        except Invalid as error:
            raise Fatal(str(error)) from error

    async def _call(self, node: Node) -> object:
        try:
            return await invoke(node.fn, self._context(self.context, node.models[0], node))
        except Declined as declined:
            return Result.rejected(str(declined))
        except Unfit:
            if (again := await self._asked_again(node)) is None:
                raise
            return again

    async def _asked_again(self, node: Node) -> Result | None:
        """The node's question as it is deployed, if that does not take the reply. Otherwise the node is at fault."""
        reply = self.task.reply
        if reply is None or reply.data is None:
            return None
        unanswered = replace(self, task=self.task.model_copy(update={"reply": None}))
        asked = _returned(await unanswered._call(node))
        if asked.kind != "interrupted" or asked.expects is None:
            return None
        _, errors = forms.fit(form_of(asked.expects), asked.expects, None, reply.data)
        reason = f"{asked.text}\n\nThe last answer could not be used: {format_errors(errors)}"
        return Result(replace(asked, text=reason)) if errors else None

    async def _route(self, route: Route) -> Next:
        router = self._router(self.context)
        return await (router.out_of if route.leaving else router.after)(route.node, route.ending)

    async def _read(
        self, node: Node, result: Returned, models: list[type[BaseModel]], filled: list[Write]
    ) -> StepResult:
        text = _text(result.text)
        said = text is not None and result.kind in ("done", "listen")
        messages = _messages(result.messages) + ((Message(role="assistant", text=text or ""),) if said else ())
        writes = self._writes(node, result, models)
        changes = Changes(messages=messages, state=(*filled, *writes))
        advice = "Return less, set keep_messages, or configure a payload store."
        check_size(changed := len(dump(changes)), self.rules.context_bytes, "Its result", advice)
        after = self.context.changed(Changes(messages=messages, state=tuple(writes)), self.rules.keep_messages)
        check_size(after.size, self.rules.context_bytes, "With its result, the context", advice)
        if result.kind not in ("done", "rejected", "failed"):
            pause = await self._pause(node, result, text or "", after, max(changed, after.size))
            return StepResult(next=pause, changes=changes, said=said)
        ending = Ending(result.kind)
        error = clip(text or "The node gave no reason.", 2000) if ending is Ending.FAILED else None
        after = after.showing(after.item, after.outcomes, error or after.error)
        next = await self._router(after).after(self.task.node, ending)
        # A run that ends on a rejection with no reason must not pass off an earlier node's text as one.
        reasoned = ending is Ending.REJECTED and (text or isinstance(next, Stop))
        return StepResult(
            next=next,
            changes=changes,
            ending=ending,
            said=said,
            text=clip(text or "", limits.COMMENT_LENGTH) if reasoned else None,
            error=error,
        )

    def _writes(self, node: Node, result: Returned, models: list[type[BaseModel]]) -> list[Write]:
        if result.state is None:
            return []
        # An untyped subgraph may keep keys of its own in the bag of a typed graph.
        writes = state_model.writes(result.state, models if node.models[0] else [])
        state_model.check_updates(writes, models, self.context.state)
        for model in models:
            bag = self.context.changed(Changes(state=tuple(writes)), None).state
            writes = state_model.validated(writes, result.state, model, bag)
        return writes

    async def _pause(self, node: Node, result: Returned, reason: str, after: ContextData, used: int) -> Next:
        """Of the context's limit, `used` bytes are taken. Only the workflow knows what other branches take."""
        if result.kind == "listen":
            return listen_of(result, node, self._target, self.task.run_id)
        if result.kind == "sleep":
            return sleep_of(result)
        if result.kind == "interrupted":
            return self._ask(node, result, reason, used)
        if not 0 < len(result.calls) <= limits.CALLS_PER_STEP:
            raise Invalid(f"Result.propose takes 1 to {limits.CALLS_PER_STEP} calls, and got {len(result.calls)}.")
        for each in result.calls:
            _check_declared(node, each)
        check_size(len(reason.encode()), limits.REQUEST_BYTES // 8, "Its reason")
        by = await self.host.started_by() if any(each.action._definition.rules for each in result.calls) else None
        calls = [
            await call_validation.propose(
                each.action._definition, each.params, self.app.policy, each.id, by=by, not_before=each.earliest
            )
            for each in result.calls
        ]
        check_size(used + len(dump(calls)), self.rules.context_bytes, "With what it proposes, the context")
        prompt = next((each.text for each in reversed(after.messages) if _asks(each)), reason)
        explain = self.app.explain is not None
        return Propose(
            do="propose",
            calls=tuple(calls),
            prompt=clip(prompt, PROMPT_LENGTH),
            reason=reason,
            explain=explain,
        )

    def _ask(self, node: Node, result: Returned, reason: str, used: int) -> Ask:
        if not isinstance(result.policy, Policy | None):
            raise Invalid(f"policy= takes a Policy, not {clip(repr(result.policy), 80)}.")
        policy = amended(inherit(result.policy, self.app.policy), editable=None, standing=None)
        form = None if result.expects is None else form_of(result.expects)
        own, model = result.policy or Policy(), None
        warn_for_question(self.task.node, own, policy, typed=form is not None)
        if form is not None:
            model = forms.register(forms.Question(node.fn, self.task.run_id, reason, form), result.expects)
            if own.stages or (own.quorum or 1) > 1:
                what = "stages" if own.stages else "a quorum"
                raise Invalid(
                    f"A question with {what} takes only approvals and rejections, so it cannot have expects=."
                )
            policy = any_one_of(policy)
        check_feasible(policy)
        ask = Ask(
            do="ask",
            reason=reason,
            params=plain(result.params, "params"),
            form=form,
            model=model,
            policy=policy,
            to=self._target,
            bars_starter=own.self_approval is False,
            takes_text=bool(approvals_needed(policy)) and not approvals_needed(own),
        )
        check_request_size(ask, reason, "Its question")
        check_size(used := used + len(dump(ask)), self.rules.context_bytes, "With its question, the context")
        if not result.preview:
            return ask
        return ask.model_copy(update={"preview": captured(result.preview).within(self.rules.context_bytes - used)})

    @property
    def _target(self) -> Target:
        return self.compiled.target(self.task.node)

    def _router(self, context: ContextData) -> Router:
        return Router(
            self.compiled, self.task.forks, self.task.joins, context.state, lambda model: self._context(context, model)
        )

    def _context(self, context: ContextData, model: type[BaseModel] | None, node: Node | None = None) -> Context[Any]:
        task, actions = self.task, node.actions if node else ()
        return Context(
            context,
            model,
            run_id=task.run_id,
            key=task.key,
            deps=self.deps,
            reply=task.reply,
            received=task.received,
            actions=actions,
            keep_messages=self.rules.keep_messages,
        )


def check_request_size(asked: Ask | Allow, text: str, what: str) -> None:
    params = len(dump(asked.params))
    check_size(params, limits.PARAMS_BYTES, f"{what} has params whose JSON", "Pass a reference to large data.")
    rest = len(dump(asked)) - params + 2 * len(text.encode())
    check_size(rest, limits.REQUEST_BYTES, f"{what}, as it is stored,", "Put long details in params.")


def _returned(result: object) -> Returned:
    if not isinstance(result, Result):
        raise Invalid(f"It returned {brief(result)}, not a Result. Return Result.done(...).")
    return result._returned


def _asks(message: Message) -> bool:
    """Whether it can show a reviewer what the user wants. A bare yes or no, a vote or a filled form cannot."""
    form = message.data is not None and message.text == dump(message.data).decode()
    vote = read_verdict(message.text) or message.text.startswith(("approve: ", "reject: "))
    return message.role == "user" and bool(message.text.strip()) and not form and not vote


def _rejection(context: ContextData) -> str | None:
    """Why a run ends on a call that was rejected, for whoever started it."""
    for each in context.outcomes:
        if each.status is Ending.REJECTED:
            return f"{each.by} rejected {each.action}" + (f": {each.comment}" if each.comment else ".")
    return None


def _check_declared(node: Node, proposed: object) -> None:
    if not isinstance(proposed, Call):
        raise Invalid(f"Result.propose takes calls, made by <action>.call(...), not {clip(repr(proposed), 80)}.")
    if proposed.action not in node.actions:
        name = proposed.action.name
        raise Invalid(f"It proposed {name}, which it does not declare. Add actions=[{name}] to its add_node().")


def _text(text: object) -> str | None:
    if not isinstance(text, str | None):
        raise Invalid(f"A Result's text must be a str, not {brief(text)}. Put data in state=.")
    return plain(text, "Its text")  # type: ignore[no-any-return]


def _messages(given: object) -> tuple[Message, ...]:
    if not isinstance(given, list | tuple) or not all(isinstance(each, Message | str) for each in given):
        raise Invalid(f"messages= takes a list of Message or str, not {brief(given)}.")
    fields = [{"role": "assistant", "text": each} if isinstance(each, str) else dict(each) for each in given]
    return tuple(Message(**plain(each, "A message")) for each in fields)
