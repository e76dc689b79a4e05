from datetime import timedelta
from decimal import Decimal

from pydantic import BaseModel

from activities.refunds import Amount
from gatepost import Context, Policy, Result, action


class Delay(BaseModel):
    days_late: dict[str, int] = {"maya": 1, "omar": 3, "lena": 2, "ravi": 1, "ines": 4}
    """By customer."""


@action(policy=Policy(reviewers=["group:finance"], standing=timedelta(hours=8)), idempotent=True)
async def send_voucher(customer: str, amount: Amount) -> str:
    """Give a customer a voucher. The amount is in dollars."""
    return f"Sent {customer} a voucher for ${amount:,.2f}."


async def apologise(ctx: Context[Delay]) -> Result:
    calls = [send_voucher.call(customer, Decimal(5) * days) for customer, days in ctx.state.days_late.items()]
    return Result.propose(calls, reason="Their parcels were late, and we give $5 for each day.")
