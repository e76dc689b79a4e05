"""Up to three stages, by amount. A rejection with a comment sends the purchase back for changes."""

from activities.purchases import Purchase, buy, revise, submit
from gatepost import Graph

purchases = (
    Graph("purchases", state=Purchase)
    .add_node("submit", submit, actions=[buy])
    .add_node("revise", revise)
    .add_edge("submit", "revise", on="rejected", when=lambda ctx: bool(ctx.outcomes[0].comment))
    .add_edge("revise", "submit")
)
