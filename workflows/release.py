"""The smallest gate: ask, and go on only after a yes."""

from activities.release import execute, gate
from gatepost import Graph

release = Graph("release").add_node("gate", gate).add_node("execute", execute).add_edge("gate", "execute")
