"""Records the histories that are missing: `python -m tests.histories.record`. It never replaces one."""

import asyncio
import json
import socket
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from temporalio.converter import DataConverter, DefaultFailureConverter

from gatepost import Client
from gatepost.temporal.embedded import DevServer, free_port
from gatepost.temporal.replay import read
from tests.histories.features import FEATURES
from tests.stages import TemporalStage, eventually, listed

HERE = Path(__file__).parent


class WithoutStackTraces(DefaultFailureConverter):
    def to_failure(self, exception, payload_converter, failure):
        super().to_failure(exception, payload_converter, failure)
        failure.ClearField("stack_trace")


async def reading(history):
    """What a client makes of one execution, or None for a courier's."""
    if history.workflow_id.startswith("gatepost."):
        return None
    story = await read(history, DataConverter.default, "default")
    return {
        "run": story.run().model_dump(mode="json", exclude_defaults=True),
        "events": [each.model_dump(mode="json", exclude_defaults=True) for each in story.events],
    }


async def closed_histories(client):
    """Every execution on the task queue, once the listing has caught up and none is open."""
    temporal = client.temporal

    async def look():
        await asyncio.sleep(1)
        found = await listed(temporal.list_workflows(f"TaskQueue = '{client.task_queue}'"))
        return all(each.close_time for each in found) and sorted(found, key=lambda each: each.close_time)

    found = await eventually(look, 120)
    return [await temporal.get_workflow_handle(each.id, run_id=each.run_id).fetch_history() for each in found]


def check_anonymous(history):
    stored = b"".join(event.SerializeToString() for event in history.events)
    for private in (f"@{socket.gethostname()}", str(HERE.parent.parent), sys.prefix, 'File "'):
        if private.encode() in stored:
            raise ValueError(f"The history of {history.workflow_id} holds {private!r}.")


async def record(address, name):
    converter = replace(DataConverter.default, failure_converter_class=WithoutStackTraces)
    client = await Client.connect(address, task_queue=name, identity="recorder", data_converter=converter)
    stage = TemporalStage(client)
    stage.worker_options = {"identity": "recorder"}
    try:
        await FEATURES[name](stage, name)
        histories = await closed_histories(client)
    finally:
        await stage.stop()
    executions = []
    for history in histories:
        check_anonymous(history)
        events = history.to_json_dict()["events"]
        executions.append({"workflow_id": history.workflow_id, "reading": await reading(history), "events": events})
    (HERE / f"{name}.json").write_text(json.dumps(executions, indent=1) + "\n")
    print(f"Recorded {name}: {len(executions)} execution(s)")


async def main():
    with tempfile.TemporaryDirectory() as directory:
        async with DevServer(Path(directory), port=free_port(), ui_port=None) as server:
            for name in FEATURES:
                if not (HERE / f"{name}.json").exists():
                    await record(server.address, name)


if __name__ == "__main__":
    asyncio.run(main())
