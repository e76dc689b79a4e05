"""The same two workloads on each engine.

gate: plan, gate (pauses), resume, gate again, execute. chat: one node, `STEPS` times, that reads every message
so far and adds one of 1 KB. A module's `serve(where, variant)` yields an object with `pause(id)`, `resume(id)`,
`chat(id)` and `stored(id)`. On Temporal it also takes a `queue`, and with `works=False` leaves that to other processes.
"""

import random
import string

STEPS = 200


def message(number):
    """1 KB of text that differs each time, and that compresses no better than prose."""
    return "".join(random.Random(number).choices(string.ascii_lowercase + "     ", k=1000))


MESSAGES = [message(number) for number in range(STEPS)]


def next_message(texts):
    """Reads all of the context."""
    return MESSAGES[sum(map(len, texts)) // 1000]
