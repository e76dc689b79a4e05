from datetime import timedelta
from decimal import Decimal
from typing import Annotated

import structlog
from pydantic import AfterValidator, BaseModel, Field

from activities.refunds import Amount, only_lower, who_decides
from gatepost import Context, Policy, Risk, action


class Order(BaseModel):
    order: str
    item: str
    paid: Decimal
    email: str
    refunded: Decimal = Decimal("0.00")


ORDERS = {
    "A-17": Order(order="A-17", item="Glass teapot", paid=Decimal("120.00"), email="maya@example.com"),
    "B-52": Order(order="B-52", item="Laptop", paid=Decimal("2400.00"), email="omar@example.com"),
    "C-3": Order(order="C-3", item="Notebook", paid=Decimal("12.50"), email="lena@example.com"),
}


def _known(order: str) -> str:
    if (number := order.strip().upper()) not in ORDERS:
        raise ValueError("there is no such order")
    return number


OrderNumber = Annotated[str, AfterValidator(_known)]


@action(risk=Risk.LOW, idempotent=True)
def lookup_order(ctx: Context, order: OrderNumber) -> Order:
    """Find an order by its number, such as A-17: what was bought, paid and refunded, and the customer's address."""
    refunds = [entry.amount for entry in ctx.deps.ledger.entries() if entry.order.strip().upper() == order]
    return ORDERS[order].model_copy(update={"refunded": sum(refunds, Decimal("0.00"))})


# No amount is too small for review here: a model could split a large refund into many small ones.
@action(policy=Policy(reviewers=["group:finance"], timeout=timedelta(hours=4), editable=["amount"]))
def refund(ctx: Context, order: OrderNumber, amount: Amount) -> str:
    """Pay money back to a customer. The amount is in dollars."""
    if not ctx.deps.ledger.append_within(ORDERS[order].paid, ctx.run_id, order, amount):
        raise ValueError(f"That is more than is left of the ${ORDERS[order].paid:,.2f} paid for order {order}.")
    return f"Refunded ${amount:,.2f} for order {order}."


refund.policy(who_decides)
refund.check(only_lower)


@action(policy=Policy(editable=["subject", "body"]))
def send_email(to: Annotated[str, Field(pattern=r"^[^@ \t\r\n]+@[^@ \t\r\n]+$")], subject: str, body: str) -> str:
    """Send an email to a customer."""
    # The example has no mail server, so the worker's log is its outbox.
    structlog.get_logger().info("email", to=to, subject=subject, body=body)
    return f"The email to {to} is in the outbox."
