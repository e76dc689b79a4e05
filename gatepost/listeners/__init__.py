"""The listeners that ship with gatepost."""

from gatepost.listeners.webhook import Webhook

__all__ = ["Webhook"]
