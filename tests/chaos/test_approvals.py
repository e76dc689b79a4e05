"""The chaos run's checks of stages and grants must be able to fail."""

from types import SimpleNamespace

import pytest

from tests.chaos.approvals import stage_faults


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
