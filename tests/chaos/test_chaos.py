import pytest

from tests.chaos.storm import storm


@pytest.fixture
def patient_client():
    """These senders keep the usual patience, so that they are told `Queued` and send again."""


@pytest.mark.slow
async def test_no_promise_breaks_while_processes_are_killed_or_frozen_links_are_slow_and_operators_race(tmp_path):
    disruptions = {"worker": 2, "http": 1, "temporal": 1, "stall": 1, "slow": 1, "freeze": 1}
    found, seen = await storm(tmp_path, seed=1, runs=60, disruptions=disruptions)
    assert found == []
    assert seen["ledger entries"] >= 10
    assert all(seen[what] for what in ("action.unknown", "run.retried", "outcomes given to callers"))
    assert all(seen[what] for what in ("request.stage_opened", "request.reassigned", "request.commented"))
    assert all(seen[what] for what in ("message.taken", "run.sleeping", "run.woke"))
    assert seen["calls that a grant approved"]
    assert seen["delete returned"] + seen["delete refused"]
