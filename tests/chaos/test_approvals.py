"""The chaos run's checks of stages and grants must be able to fail."""

from types import SimpleNamespace

import pytest

from tests.chaos.approvals import grant_faults, granted_calls, stage_faults
from tests.chaos.payments import Payment
from tests.chaos.reviewers import BOUNDS


@pytest.mark.parametrize(
    ("trail", "skipped"),
    [
        ("voted:max voted:bo approved:cy", False),
        ("voted:max edited:ana voted:ana reassigned:bo voted:bo-deputy approved:cy", False),
        ("voted:bo voted:cy approved:ana", True),
        ("voted:max approved:bo", True),
        ("voted:ana voted:bo approved:ana", True),
        ("voted:max voted:bo edited:cy approved:cy", True),
        ("voted:max voted:bo-deputy approved:cy", True),
        ("voted:max reassigned:bo voted:bo-deputy approved:bo", True),
    ],
)
def test_an_approval_that_skipped_a_stage_is_found(trail, skipped):
    audit = [
        SimpleNamespace(kind=f"request.{kind}", by=by, request_id="1", action="pay_staged")
        for kind, by in (word.split(":") for word in trail.split())
    ]
    assert any(stage_faults(audit)) == skipped


def run_with(approvers, *payments):
    """Each of its requests is for 100, and is approved by the grant that it names or, for "-", by a person."""
    audit = [
        SimpleNamespace(kind=kind, action="pay_small", request_id=request.id, request=request)
        for id, grant in enumerate(approvers.split())
        for request in [SimpleNamespace(id=id, grant=grant.strip("-"), params={"amount": 100})]
        for kind in ("request.opened", "request.approved")
    ]
    return granted_calls(audit, [Payment("only", amount, 0, True) for amount in payments])


@pytest.mark.parametrize(
    ("runs", "fault"),
    [
        ([("uses", 100), ("uses",), ("budget -", 100, 100), ("budget", 100), ("-", 100)], None),
        ([("uses", 100)] * 3, "uses is overspent"),
        ([("budget", 100)] * 3, "budget is overspent"),
        ([("budget", 100), ("budget", 100, 100)], "budget is overspent"),
        ([("- uses", 100)], "asked again"),
        ([("other", 100)], "nobody was told"),
    ],
)
def test_a_grant_that_went_past_its_bounds_is_found(runs, fault):
    bounds = dict(zip(["uses", "budget"], BOUNDS, strict=True))
    found = list(grant_faults(bounds, [call for run in runs for call in run_with(*run)]))
    assert [fault in each for each in found] == ([True] if fault else [])
