"""Records the histories that are missing: `python -m tests.histories.record`. It never replaces one."""

import asyncio
import json
import socket
import sys
import tempfile
import zlib
from base64 import b64decode, b64encode
from dataclasses import replace
from pathlib import Path

from temporalio.api.common.v1 import Payload
from temporalio.converter import (
    DataConverter,
    DefaultFailureConverter,
    ExternalStorage,
    StorageDriver,
    StorageDriverClaim,
)

from gatepost import Client
from gatepost.core.model.serialization import digest
from gatepost.temporal.deploy_check.replay import read
from gatepost.temporal.devserver.server import DevServer, free_port
from tests.histories.features import FEATURES, WITH_A_STORE
from tests.stages import TemporalStage, eventually, listed

HERE = Path(__file__).parent


class WithoutStackTraces(DefaultFailureConverter):
    def to_failure(self, exception, payload_converter, failure):
        super().to_failure(exception, payload_converter, failure)
        failure.ClearField("stack_trace")


class InTheClaim(StorageDriver):
    """Keeps each payload, compressed, in its own reference, so that a recorded history needs no other file."""

    def name(self):
        return "in-the-claim"

    async def store(self, context, payloads):
        packed = (b64encode(zlib.compress(each.SerializeToString())).decode() for each in payloads)
        return [StorageDriverClaim(claim_data={"payload": each}) for each in packed]

    async def retrieve(self, context, claims):
        return [Payload.FromString(zlib.decompress(b64decode(each.claim_data["payload"]))) for each in claims]


STORING = replace(DataConverter.default, external_storage=ExternalStorage(drivers=[InTheClaim()]))


def short(value):
    """The value, with a digest for each very long text."""
    if isinstance(value, dict):
        return {key: short(item) for key, item in value.items()}
    if isinstance(value, list):
        return [*map(short, value)]
    return digest(value.encode()) if isinstance(value, str) and len(value) > 10_000 else value


async def reading(history):
    """What a client makes of one execution, or None if it is no run's."""
    if history.workflow_id.startswith("gatepost."):
        return None
    run_view = await read(history, STORING, "default")
    return {
        "run": short(run_view.run().model_dump(mode="json", exclude_defaults=True, exclude={"waiting_for"})),
        "events": [each.model_dump(mode="json", exclude_defaults=True) for each in run_view.events],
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
    converter = replace(
        STORING if name in WITH_A_STORE else DataConverter.default, failure_converter_class=WithoutStackTraces
    )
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
