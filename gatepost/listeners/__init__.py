"""The listeners that ship with gatepost."""

from gatepost.listeners.notify import Notify
from gatepost.listeners.webhook import Webhook

__all__ = ["Notify", "Webhook"]
