"""A gated action: up to $50 needs nobody, more needs finance, and over $1,000 needs two of them."""

from activities.refunds import Claim, confirm, plan, refund
from gatepost import Graph

refunds = (
    Graph("refunds", state=Claim)
    .add_node("plan", plan, actions=[refund])
    .add_node("confirm", confirm)
    .add_edge("plan", "confirm")
)
