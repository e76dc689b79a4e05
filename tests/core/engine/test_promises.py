"""Random runs, judged by the engine and by a model of the rules, which must agree at every step.

An answer settles its request once. An action runs as approved, once per approval. Doubt means no.
"""

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis.stateful import run_state_machine_as_test

from tests.core.engine.machines.attempts import Attempts
from tests.core.engine.machines.base import SEEN
from tests.core.engine.machines.questions import Questions
from tests.core.engine.machines.reviews import Reviews
from tests.core.engine.machines.stages import Stages


@pytest.mark.parametrize(("machine", "examples"), [(Reviews, 20), (Questions, 20), (Attempts, 20), (Stages, 20)])
def test_engine_and_model_agree(machine, examples):
    chosen = settings(
        max_examples=examples,
        stateful_step_count=30,
        phases=[Phase.generate],  # shrinking takes minutes, and cannot simplify what the dice chose
        report_multiple_bugs=False,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(1)(machine), settings=chosen)
    assert [case for case in machine.CASES.split() if not SEEN[machine, case]] == []
