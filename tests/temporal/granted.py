"""An app that takes standing approvals, for workers that get killed."""

from datetime import timedelta

from gatepost import App, Policy, action
from tests.temporal.ledger import book

POLICY = Policy(reviewers=["ana"], standing=timedelta(hours=1))
app = App(actions=[action(name=name, policy=POLICY)(book) for name in ("refund", "credit")])
