"""A model with three tools. It may look up an order by itself; a refund or an email waits for a person."""

from activities.support import lookup_order, refund, send_email
from gatepost.agent import agent

INSTRUCTIONS = """\
You are the support agent of a shop. Look an order up before you refund it, and never refund more than is left of
what was paid. When you call a tool, say why in one sentence: a reviewer reads it. Tell the customer only what the
tools have confirmed."""

support = agent("support", INSTRUCTIONS, actions=[lookup_order, refund, send_email], budget=200_000, stream=True)
