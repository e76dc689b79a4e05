"""The built-in listeners, and how events reach any listener.

`dispatch` routes a run's events to destinations, and tries one delivery. `webhook`, `notify` and `push` are the
built-in destinations; `outbound` makes their HTTP requests, `notification` words a message for people, and `recipients`
splits an apprise URL. `slack` keeps a message for each request. Queues and retries belong to the backends. It imports
only `core`.
"""

from gatepost.listeners.notify import Notify
from gatepost.listeners.webhook import Webhook

__all__ = ["Notify", "Webhook"]
