"""The actions and graphs that the tests of Slack share."""

from datetime import timedelta

from pydantic import BaseModel

from gatepost import App, Graph, Policy, Result, action
from gatepost.preview import Diff, Link, Table, Text
from tests.listeners.app import gated

FINANCE = ["group:finance"]


@action(policy=Policy(editable=True, reassign=True, timeout=timedelta(days=1)))
async def refund(amount: int, note: str = "") -> str:
    if amount < 0:
        raise ValueError("the secret key was refused")
    return "the secret receipt"


@action(policy=Policy(reviewers=FINANCE, quorum=2))
async def payout(amount: int) -> None: ...


@action(policy=Policy(stages=[Policy(reviewers=["group:managers"]), Policy(reviewers=FINANCE)], editable=True))
async def purchase(amount: int) -> None: ...


@action(policy=Policy(standing=timedelta(days=1)))
async def voucher(amount: int) -> None: ...


@action(policy=Policy())
async def scale(lines: int) -> None: ...


@scale.preview
def show(lines: int):
    return [
        Text("It costs **$40**."),
        Table(["service"], [["web"]]),
        Diff("replicas: 2\n", "replicas: 3\n" * lines),
        Link("https://metrics.example.com/web", "Its load"),
    ]


class Address(BaseModel):
    street: str


async def ask_address(ctx):
    return Result.done() if ctx.reply else Result.interrupted("Where to?", expects=Address)


app = App(gated(), Graph("form").add_node("ask", ask_address), actions=[refund, payout, purchase, voucher, scale])
