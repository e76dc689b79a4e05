"""A typed question with a deadline, and an edge for when nobody answers."""

from activities.maintenance import Maintenance, book, pick_window, postpone
from gatepost import Graph

maintenance = (
    Graph("maintenance", state=Maintenance)
    .add_node("pick_window", pick_window)
    .add_node("book", book)
    .add_node("postpone", postpone)
    .add_edge("pick_window", "book")
    .add_edge("pick_window", "postpone", on="expired")
)
