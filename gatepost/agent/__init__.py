"""A model's tool loop behind the gate. Importing it needs no extra; asking a model needs `models`."""

from gatepost.agent.explaining import explain
from gatepost.agent.loop import agent

__all__ = ["agent", "explain"]
