from datetime import timedelta
from decimal import Decimal
from typing import Annotated

from pydantic import BaseModel, Field

from activities.refunds import Amount
from gatepost import Context, Policy, Result, action
from gatepost.preview import Table, Text

# Each group has a stage when the total is above its amount.
STAGES = {"managers": 0, "finance": 1_000, "cfo": 10_000}


class Line(BaseModel):
    item: str
    quantity: int = Field(gt=0)
    price: Amount

    @property
    def cost(self) -> Decimal:
        return self.quantity * self.price


Lines = Annotated[list[Line], Field(min_length=1)]


class Purchase(BaseModel):
    supplier: str = "Acme Office"
    lines: Lines = [
        Line(item="Laptop", quantity=6, price=Decimal("1800.00")),
        Line(item="Dock", quantity=6, price=Decimal("200.00")),
    ]


def total(lines: Lines) -> Decimal:
    return sum((line.cost for line in lines), Decimal(0))


@action(policy=Policy(editable=["lines"], reassign=True, timeout=timedelta(days=7)), idempotent=True)
async def buy(supplier: str, lines: Lines) -> str:
    """Place an order with a supplier."""
    return f"Ordered from {supplier} for ${total(lines):,.2f}."


@buy.policy
def who_signs(lines: Lines) -> Policy:
    groups = [group for group, above in STAGES.items() if total(lines) > above]
    return Policy(stages=[Policy(reviewers=[f"group:{group}"]) for group in groups])


@buy.preview
def costs(lines: Lines) -> list[Table | Text]:
    rows = [[line.item, f"{line.quantity} at ${line.price:,.2f}", f"${line.cost:,.2f}"] for line in lines]
    return [Table(["Item", "Quantity", "Cost"], rows), Text(f"The total is **${total(lines):,.2f}**.")]


async def submit(ctx: Context[Purchase]) -> Result:
    return Result.propose(buy.call(supplier=ctx.state.supplier, lines=ctx.state.lines))


async def revise(ctx: Context[Purchase]) -> Result:
    if ctx.reply:
        return Result.done(state=dict(ctx.reply.data_as(Purchase)))
    [outcome] = ctx.outcomes
    question = f"{outcome.by} sent the purchase back: {outcome.comment}"
    return Result.interrupted(question, expects=Purchase, params=outcome.params)
