"""Declaring actions, proposing calls, and what follows from their outcomes."""

import asyncio
from datetime import date, timedelta
from decimal import Decimal
from functools import partial
from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel, SecretStr

from gatepost import App, Context, Graph, GraphError, Invalid, Policy, Result, Risk, action
from tests.core.engine.shop import asked, happened, kinds, proposing, refunding, refusal, reporting, send_raw
from tests.stages import eventually, listed


def test_an_action_cannot_be_called_directly():
    refund, paid = refunding()
    with pytest.raises(GraphError, match=r"Result.propose\(refund.call"):
        refund(order="A-17")
    assert refund.call("A-17").params == {"order": "A-17", "amount": "40"}
    assert paid == []


@pytest.mark.parametrize(
    ("args", "kwargs", "named"),
    [
        ((), {}, "order: Field required"),
        (("A",), {"amount": "a lot"}, "amount: "),
        (("A",), {"amount": float("nan")}, "amount: "),
        (("A",), {"amonut": 1}, "amonut: Extra"),
        (("A",), {"order": "B"}, "order is given twice"),
        (("A", 1, 2), {}, "too many"),
        (("A" * 600_000,), {}, "the limit is 500,000"),
    ],
)
def test_parameters_that_do_not_validate_are_named(args, kwargs, named):
    with pytest.raises(Invalid, match=named):
        refunding()[0].call(*args, **kwargs)


def test_a_value_that_a_reviewer_could_not_see_is_refused():
    @action
    def login(password: SecretStr): ...

    @action
    def charge(cents: Annotated[int, AfterValidator(lambda value: value * 100)]): ...

    for call in (partial(login.call, "hunter2"), partial(charge.call, 4)):
        with pytest.raises(Invalid, match="would not see the value that is used"):
            call()


def plain(order: str): ...
def starred(**anything): ...
def connected(lock: asyncio.Lock): ...
async def streaming(order: str):
    yield order


def twice(decorate, fn):
    decorate(decorate(fn))


@pytest.mark.parametrize(
    ("declare", "named"),
    [
        (lambda: action(risk="hihg"), "Did you mean"),
        (lambda: action("high"), r"@action\(risk="),
        (lambda: action(policy=plain), "takes a Policy"),
        (lambda: action(idempotent="no"), "True or False"),
        (lambda: action(action(plain)), "takes a function"),
        (lambda: action(partial(plain, "A")), "Wrap it"),
        (lambda: action(starred), "could not see"),
        (lambda: action(connected), "ctx.deps"),
        (lambda: action(streaming), "generator"),
        (lambda: action(plain).policy(lambda ordre: None), "Did you mean 'order'"),
        (lambda: action(plain).policy(lambda ordre="A": None), "Did you mean 'order'"),
        (lambda: twice(action(plain).policy, lambda order: None), "has a @plain.policy already"),
        (lambda: twice(action(plain).check, lambda before, after: None), "has a @plain.check already"),
        (lambda: action(plain).check(lambda after: None), "before and after"),
        (lambda: App(proposing(action(policy=Policy(editable=["ordre"]))(plain).call("A"))), "Did you mean 'order'"),
    ],
)
def test_a_wrong_declaration_says_how_to_mend_it(declare, named):
    with pytest.raises(GraphError, match=named):
        declare()


async def test_a_low_risk_action_runs_at_once_whatever_the_apps_policy(stage):
    refund, paid = refunding(risk=Risk.LOW)
    client = await stage.serve(proposing(refund.call("A-17")), policy=Policy(reviewers=["ana"]))
    run = await client.invoke("refunds")
    assert (run.status, paid) == ("completed", [("A-17", 40)])
    assert "request.opened" not in await kinds(client, run.run_id)


@pytest.mark.parametrize(
    ("risk", "policy", "needed"),
    [("medium", None, 1), (" HIGH ", None, 2), ("low", Policy(), 1), ("high", Policy(quorum=1), 2)],
)
async def test_an_action_runs_only_at_its_last_needed_approval(stage, risk, policy, needed):
    refund, paid = refunding(risk=risk, policy=policy)
    client, request = await asked(stage, refund)
    for name in ["ana", "bob"][:needed]:
        assert ((await client.wait(request.run_id)).status, paid) == ("waiting", [])
        await client.approve(request.id, by=name)
    assert ((await client.wait(request.run_id)).status, paid) == ("completed", [("A-17", 40)])


class Address(BaseModel):
    city: str
    floor: int = 0


async def test_the_reviewer_sees_the_values_that_will_be_used(stage):
    got = []

    @action(name="ship")
    def send(ctx: Context, keys: set[str], to: Address, on: date, schema: int = 3):
        got.append((ctx.run_id, keys, to, on, schema))

    client = await stage.serve(proposing(send.call(["b", "a"], {"city": "Oslo"}, on="2030-01-02")))
    (request,) = (await client.invoke("refunds", "Send it")).requests
    assert request.params == {"keys": ["a", "b"], "to": {"city": "Oslo", "floor": 0}, "on": "2030-01-02", "schema": 3}
    assert list(send.schema["properties"]) == list(request.params)
    assert (request.action, request.prompt, request.reason) == ("ship", "Send it", "The parcel arrived broken")
    await client.approve(request.id, by="ana")
    assert (await client.wait(request.run_id)).error is None
    assert got == [(request.run_id, {"a", "b"}, Address(city="Oslo"), date(2030, 1, 2), 3)]


async def test_the_same_call_again_needs_a_new_approval(stage):
    refund, paid = refunding()
    client = await stage.serve(proposing(refund.call("A-17")).add_edge("plan", "plan"))
    (first,) = (await client.invoke("refunds")).requests
    await client.approve(first.id, by="ana")
    (second,) = (await client.wait(first.run_id)).requests
    assert (second.id != first.id, second.votes, len(paid)) == (True, [], 1)
    assert (await refusal(client.approve(first.id, by="bob"))).code == "already_settled"
    assert (await client.request(second.id)).status == "pending"


async def test_each_of_several_calls_is_decided_by_itself(stage):
    refund, paid = refunding()
    client = await stage.serve(reporting(*(refund.call(order).with_id(f"call-{order}") for order in "ABC")))
    a, b, c = (await client.invoke("refunds")).requests
    await client.approve(c.id, by="ana", comment="fine")
    assert ([each.id for each in (await client.wait(c.run_id)).requests], paid) == ([a.id, b.id], [("C", 40)])
    await client.reject(b.id, by="bob", comment="paid before")
    await client.approve(a.id, by="cat")
    run = await client.wait(a.run_id)
    assert (run.text, paid) == ("rejected", [("C", 40), ("A", 40)])
    assert [[each[key] for key in ("id", "status", "result", "by", "comment")] for each in run.state["outcomes"]] == [
        ["call-A", "done", "paid 40", "cat", None],
        ["call-B", "rejected", None, "bob", "paid before"],
        ["call-C", "done", "paid 40", "ana", "fine"],
    ]


@pytest.mark.parametrize(
    "statuses", [["done"], ["done", "expired"], ["expired", "rejected"], ["rejected", "failed", "expired", "done"]]
)
async def test_the_worst_outcome_chooses_the_edge(memory, statuses):
    tries = []

    @action(policy=Policy(timeout="1h"))
    async def step(ends: str):
        tries.append(ends)
        if ends == "failed":
            raise ConnectionError("the bank is down")

    client = await memory.serve(reporting(*map(step.call, statuses)))
    run = await client.invoke("refunds")
    for request in run.requests:
        if request.params["ends"] != "expired":
            await (client.reject if request.params["ends"] == "rejected" else client.approve)(request.id, by="ana")
    await client.advance(timedelta(hours=1))
    run = await client.get(run.run_id)
    assert run.text == next(each for each in ("failed", "rejected", "expired", "done") if each in statuses)
    assert [each["status"] for each in run.state["outcomes"]] == statuses
    assert tries == [each for each in statuses if each in ("done", "failed")]


async def test_a_rejection_never_falls_through_to_the_done_edge(stage):
    refund, paid = refunding()
    graph = proposing(refund.call("A")).add_node("thank", lambda ctx: Result.done("paid")).add_edge("plan", "thank")
    client = await stage.serve(graph)
    (request,) = (await client.invoke("refunds")).requests
    await client.reject(request.id, by="ana")
    run = await client.wait(request.run_id)
    assert (run.status, run.step, paid) == ("rejected", 1, [])


async def test_the_step_limit_ends_an_agent_that_keeps_asking(stage):
    refund, paid = refunding()
    client = await stage.serve(proposing(refund.call("A"), max_steps=3).add_edge("plan", "plan", on="rejected"))
    run = await client.invoke("refunds")
    for _ in range(3):
        await client.reject(run.requests[0].id, by="ana")
        run = await client.wait(run.run_id)
    assert (run.status, paid) == ("failed", [])
    assert "max_steps" in run.error


async def test_a_node_may_propose_only_valid_calls_of_what_it_declares(stage):
    refund, paid = refunding(risk=Risk.LOW)
    cases = {
        "does not declare": lambda ctx: Result.propose(refund.call("A")),
        "amount: ": lambda ctx: Result.propose(refund.call("A", "lots")),
        "takes calls": lambda ctx: Result.propose(refund),
        "1 to 50 calls": lambda ctx: Result.propose(),
    }
    client = await stage.serve(*(Graph(f"g{at}").add_node("plan", node) for at, node in enumerate(cases.values())))
    for at, named in enumerate(cases):
        run = await client.invoke(f"g{at}")
        assert (run.status, named in run.error) == ("failed", True), run.error
    assert paid == []


async def test_an_action_that_raises_is_tried_once_and_a_retry_or_fork_asks_again(stage):
    tries = []

    @action
    async def pay():
        tries.append(1)
        raise ConnectionError("the bank is down")

    refund, paid = refunding(risk=Risk.LOW)
    client = await stage.serve(proposing(refund.call("A"), pay.call()))
    (first,) = (await client.invoke("refunds")).requests
    await client.approve(first.id, by="ana")
    assert "the bank is down" in (await client.wait(first.run_id)).error
    (second,) = (await client.wait((await client.retry(first.run_id)).run_id)).requests
    assert (len(tries), len(paid)) == (1, 1)
    (third,) = (await client.wait((await client.fork(first.run_id)).run_id)).requests
    assert (len({first.id, second.id, third.id}), second.votes, third.votes, len(tries)) == (3, [], [], 1)


async def test_an_idempotent_action_is_retried_under_one_key(stage):
    keys = []

    @action(risk=Risk.LOW, idempotent=True)
    async def sync(ctx: Context, shard: int):
        keys.append(ctx.key)
        if keys.count(ctx.key) == 1:
            raise ConnectionError

    client = await stage.serve(proposing(sync.call(1), sync.call(1)))
    assert (await client.invoke("refunds")).status == "completed"
    assert (len(keys), len(set(keys))) == (4, 2)


async def test_a_result_that_cannot_be_stored_does_not_make_the_action_look_failed(stage):
    @action(risk=Risk.LOW)
    async def pay():
        return object()

    run = await (await stage.serve(reporting(pay.call()))).invoke("refunds")
    assert run.text == "done"
    assert "The action did run" in run.state["outcomes"][0]["error"]


async def test_a_policy_is_computed_from_the_parameters(stage):
    refund, paid = refunding(risk=Risk.LOW)

    @refund.policy
    def by_size(amount):
        return None if amount < 50 else Policy(reviewers=["group:finance"], quorum=2 if amount > 1000 else None)

    calls = [refund.call("A", amount) for amount in (5, 500, 5000)]
    client = await stage.serve(proposing(*calls), policy=Policy(reviewers=["zoe"], timeout="4h"))
    run = await client.invoke("refunds")
    assert paid == [("A", 5)]
    assert [each.policy for each in run.requests] == [
        Policy(reviewers=["group:finance"], quorum=quorum, timeout="4h") for quorum in (1, 2)
    ]


async def test_a_computed_policy_keeps_the_reviewers_of_the_fixed_one(memory):
    refund, _ = refunding(policy=Policy(reviewers=["group:finance"]))
    refund.policy(lambda: Policy(quorum=2))
    _, request = await asked(memory, refund)
    assert request.policy == Policy(reviewers=["group:finance"], quorum=2)


@pytest.mark.parametrize(
    ("compute", "named"),
    [
        (lambda: 1 / 0, "ZeroDivisionError"),
        (lambda: True, "neither a Policy nor None"),
        (lambda: Policy(reviewers=["ana", " ANA "], quorum=2), "cannot be met"),
        (lambda: Policy(reviewers=["ana", "Zoe"], quorum=2), "zoe started the run"),
    ],
)
async def test_a_call_whose_policy_is_broken_fails_at_once(stage, compute, named):
    refund, paid = refunding(risk=Risk.LOW)
    refund.policy(compute)
    run = await (await stage.serve(proposing(refund.call("A")))).invoke("refunds", by="zoe")
    assert (run.status, paid, named in run.error) == ("failed", [], True), run.error


async def test_explain_writes_what_the_reviewer_reads(stage):
    _, request = await asked(stage, refunding()[0], explain=lambda *given: " / ".join(given))
    assert request.explanation == "Refund my order / refund / The parcel arrived broken"
    assert request.reason == "The parcel arrived broken"


@pytest.mark.parametrize(("explain", "named"), [(lambda *_: 1 / 0, "ZeroDivisionError"), (lambda *_: 7, "not text")])
async def test_the_reason_stands_when_explain_fails(stage, explain, named):
    refund, paid = refunding()
    client, request = await asked(stage, refund, explain=explain)
    assert (request.explanation, paid) == (request.reason, [])
    assert named in (await happened(client, request.run_id, "explain.failed"))[0].text


async def test_a_renamed_parameter_stalls_the_run_until_it_is_back(stage):
    old, paid = refunding()
    client, request = await asked(stage, old)

    @action
    async def refund(order: str, total: Decimal = Decimal(999)):
        paid.append((order, total))

    await stage.serve(proposing(refund.call("A-17")))
    await client.approve(request.id, by="ana")
    run = await client.wait(request.run_id)
    assert (run.status, paid, "amount" in run.error) == ("stalled", [], True)
    await stage.serve(proposing(old.call("A-17")))
    await happened(client, request.run_id, "run.completed")
    assert paid == [("A-17", 40)]


def retyped(order: str, amount: int): ...
def extended(order: str, amount: Decimal, notify: bool = True): ...


@pytest.mark.parametrize(
    ("deployed", "named"),
    [
        (action(name="refund")(retyped).call("A", 1), "amount would not have the approved value"),
        (action(name="refund")(extended).call("A", 1), "notify would not have the approved value"),
        (action(plain).call("A"), "has no action 'refund'"),
    ],
)
async def test_an_action_that_would_not_get_what_was_approved_stalls(memory, deployed, named):
    client, request = await asked(memory, refunding()[0])
    await memory.serve(proposing(deployed))
    await client.approve(request.id, by="ana")
    run = await client.wait(request.run_id)
    assert (run.status, named in run.error) == ("stalled", True), run.error


async def test_an_action_whose_risk_has_risen_asks_again(stage):
    client, first = await asked(stage, refunding()[0])
    riskier, paid = refunding(risk=Risk.HIGH)
    await stage.serve(proposing(riskier.call("A-17")))
    await client.approve(first.id, by="ana")
    (second,) = (await client.wait(first.run_id)).requests
    assert (second.risk, second.policy.quorum, second.votes, paid) == ("high", 2, [], [])
    await client.approve(second.id, by="ana")
    await client.approve(second.id, by="bob")
    assert ((await client.wait(first.run_id)).status, len(paid)) == ("completed", 1)


async def test_a_cancel_waits_for_the_action_that_has_started(stage):
    inside, finish = asyncio.Event(), asyncio.Event()

    @action(risk=Risk.LOW)
    async def pay():
        inside.set()
        await finish.wait()
        return "paid"

    refund, paid = refunding()
    client = await stage.serve(reporting(pay.call(), refund.call("A")))
    run_id = (await client.start("refunds")).run_id
    await inside.wait()
    cancelling = asyncio.create_task(client.cancel(run_id, by="zoe"))
    (event,) = await happened(client, run_id, "request.cancelled")
    assert (await refusal(client.approve(event.request_id, by="ana"))).code == "already_settled"
    assert not cancelling.done()
    finish.set()
    assert ((await cancelling).status, paid) == ("cancelled", [])
    *_, done, end = await client.audit(run_id)
    assert (done.kind, done.outcome.result, end.kind, end.by) == ("action.done", "paid", "run.cancelled", "zoe")


@pytest.mark.parametrize("order", [("approve", "cancel"), ("cancel", "approve")])
async def test_a_cancel_that_races_an_approval_starts_nothing(temporal, order):
    refund, paid = refunding()
    client, request = await asked(temporal, refund)
    await temporal.stop()
    for step in order:
        if step == "approve":
            await send_raw(temporal, request, decision="approve", by="ana")
        else:
            await client.temporal.get_workflow_handle(request.run_id).cancel()
    await temporal.serve(proposing(refund.call("A-17")))
    assert ((await client.wait(request.run_id)).status, paid) == ("cancelled", [])
    trail = await client.audit(request.run_id)
    assert "action.started" not in [event.kind for event in trail]
    assert [event for event in trail if event.by == "ana" and event.receipt]

    async def gone():
        return not await listed(client.inbox())

    await eventually(gone)


async def test_a_run_that_ends_on_a_rejection_says_whose_and_why(stage):
    client, request = await asked(stage, refunding()[0])
    await client.reject(request_id=request.id, by="ana", comment="Paid last week")
    run = await client.wait(request.run_id)
    assert (run.status, run.text) == ("rejected", "ana rejected refund: Paid last week")
