"""A failure here means that a change would break runs that are open today. See docs/changing-the-engine.md."""

import json
import time

import pytest
from temporalio.client import WorkflowHistory

from gatepost.core.engine import signal_handler
from gatepost.core.model.grant import GRANTS
from gatepost.core.protocol.activities import RECORD
from gatepost.temporal.deploy_check.replay import Started, comparable, difference, journal, read, replay
from gatepost.temporal.workflows.delivery import DELIVER
from tests.histories.features import FEATURES
from tests.histories.record import HERE, STORING, reading

NAMES = sorted({*FEATURES, *(path.stem for path in HERE.glob("*.json"))})


def executions(name):
    for each in json.loads((HERE / f"{name}.json").read_text()):
        yield WorkflowHistory.from_json(each["workflow_id"], {"events": each["events"]}), each["reading"]


def recorded(history):
    """The activities whose arguments the history holds. A `gatepost.record` returns its argument."""
    for event in history.events:
        scheduled, details = (
            event.activity_task_scheduled_event_attributes,
            event.marker_recorded_event_attributes.details,
        )
        if scheduled.activity_type.name:
            yield Started(scheduled.activity_type.name, [each.data for each in scheduled.input.payloads], False)
        elif "result" in details and json.loads(details["data"].payloads[0].data)["activity_type"] == RECORD:
            yield Started(RECORD, [details["result"].payloads[0].data], True)


def pages(started, view=None):
    """In the order of their events: Temporal writes a workflow task's markers and its activities apart."""
    found = (page.model_copy(update={"events": tuple(map(comparable, page.events))}) for page in journal(started, view))
    return sorted(found, key=lambda page: ([each.seq for each in page.events], page.model_dump_json()))


def handed_over(started):
    """What a task that is with a worker during an upgrade relies on, and all that a listener is sent."""
    inputs = [(each.name, json.loads(each.args[0])) for each in started if not each.local]
    return [(name, input if name == DELIVER else [input.get("key"), input.get("context")]) for name, input in inputs]


@pytest.mark.parametrize("name", NAMES)
async def test_replay_writes_the_recorded_journal(name):
    for history, _ in executions(name):
        before, again = list(recorded(history)), await replay(history, STORING, "default")
        assert before or b"superseded_by" in b"".join(event.SerializeToString() for event in history.events)
        if history.workflow_id.startswith(GRANTS):
            assert [each.args for each in again if each.name == RECORD] == [each.args for each in before]
            continue
        view = None if history.workflow_id.startswith("gatepost.") else await read(history, STORING, "default")
        assert pages(again, view) == pages(before, view)
        assert handed_over(again) == handed_over(before)


async def test_a_process_that_stalls_in_a_replay_finds_no_difference(monkeypatch):
    [(history, _)] = executions("malformed_signals")
    stalls, read_signal = [2.5], signal_handler.read_signal

    def after_a_stall(*args):
        if stalls:
            time.sleep(stalls.pop())
        return read_signal(*args)

    monkeypatch.setattr(signal_handler, "read_signal", after_a_stall)
    assert difference(await read(history, STORING, "default"), await replay(history, STORING, "default")) is None
    assert not stalls


@pytest.mark.parametrize("name", NAMES)
async def test_reader_makes_the_same_of_the_history(name):
    for history, expected in executions(name):
        assert await reading(history) == expected
