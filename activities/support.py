from decimal import Decimal
from typing import Annotated

import structlog
from pydantic import BaseModel, Field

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


@action(risk=Risk.LOW, idempotent=True)
def lookup_order(ctx: Context, order: str) -> Order | str:
    """Find an order by its number, such as A-17: what was bought, paid and refunded, and the customer's address."""
    number = order.strip().upper()
    if number not in ORDERS:
        return f"There is no order {number}."
    refunds = [entry.amount for entry in ctx.deps.ledger.entries() if entry.order.strip().upper() == number]
    return ORDERS[number].model_copy(update={"refunded": sum(refunds, Decimal("0.00"))})


@action(policy=Policy(editable=["subject", "body"]))
def send_email(to: Annotated[str, Field(pattern=r"^[^@ ]+@[^@ ]+$")], subject: str, body: str) -> str:
    """Send an email to a customer."""
    # The example has no mail server, so the worker's log is its outbox.
    structlog.get_logger().info("email", to=to, subject=subject, body=body)
    return f"The email to {to} is in the outbox."
