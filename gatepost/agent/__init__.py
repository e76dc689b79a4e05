"""A model's tool loop behind the gate. Importing it needs no extra; asking a model needs `models`."""

from gatepost.agent.explaining import explain
from gatepost.agent.loop import Usage, agent

__all__ = ["Usage", "agent", "explain"]
