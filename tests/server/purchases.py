"""A policy of three stages, and the people in and around it."""

from datetime import timedelta

from gatepost import Policy

PURCHASE = Policy(
    stages=[
        Policy(reviewers=["group:managers"], timeout=timedelta(days=1)),
        Policy(reviewers=["group:finance"], editable=["amount"]),
        Policy(reviewers=["cfo"]),
    ],
    timeout=timedelta(days=5),
    reassign=["group:office"],
)
PEOPLE = {
    "sam": ("start",),
    "mia": ("review", "managers"),
    "fin": ("review", "finance"),
    "cfo": ("review",),
    "dee": ("review",),
    "pat": ("review", "office"),
    "eve": ("review", "sales"),
}
