"""A wait for an event, with a chase whenever it times out. Goods that arrive during a chase are not missed."""

from activities.deliveries import Delivery, chase, receive, remind_supplier
from gatepost import Graph

deliveries = (
    Graph("deliveries", state=Delivery)
    .add_node("receive", receive)
    .add_node("chase", chase, actions=[remind_supplier])
    .add_edge("receive", "chase", on="expired", when=lambda ctx: ctx.state.chased < 3)
    .add_edge("chase", "receive")
)
