"""A policy of three stages with the people in and around it, and an action that takes standing approvals."""

from datetime import timedelta

from gatepost import App, Graph, Policy, Result, action

PURCHASE = Policy(
    stages=[
        Policy(reviewers=["group:managers"], timeout=timedelta(days=1)),
        Policy(reviewers=["group:finance"], editable=["amount"]),
        Policy(reviewers=["cfo"]),
    ],
    timeout=timedelta(days=5),
    reassign=["group:office"],
)
PEOPLE = {
    "sam": ("start",),
    "mia": ("review", "managers"),
    "fin": ("review", "finance"),
    "cfo": ("review",),
    "dee": ("review",),
    "pat": ("review", "office"),
    "eve": ("review", "sales"),
}


@action(policy=Policy(reviewers=["group:finance"], standing="8h"))
async def tip(amount: int) -> None: ...


async def plan(ctx):
    return Result.propose(tip.call(ctx.state["amount"]))


tipping = Graph("tips").add_node("plan", plan, actions=[tip])
tips = App(tipping)
