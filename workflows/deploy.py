"""Three checks in parallel that may each ask, a join, and then two approvals of three."""

from activities.deploy import Rollout, announce, build, check, promote, ship
from gatepost import Graph

CHECKS = ["check_eu", "check_us", "check_asia"]

deploy = (
    Graph("deploy", state=Rollout)
    .add_node("build", build)
    .add_node("check_eu", check("eu"))
    .add_node("check_us", check("us"))
    .add_node("check_asia", check("asia"))
    .add_node("promote", promote, actions=[ship])
    .add_node("announce", announce)
    .add_edge("build", CHECKS)
    .add_edge(CHECKS, "promote")
    .add_edge("promote", "announce")
)
