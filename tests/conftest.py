import asyncio
import os
import signal
from uuid import uuid4

import pytest
import structlog
from dotenv import dotenv_values

from gatepost import Client
from gatepost.settings import ENV_ENCODING, ENV_FILE
from gatepost.temporal.devserver.server import DevServer, free_port
from tests.stages import MemoryStage, TemporalStage

pytest_plugins = ["tests.tiers"]

# A shell starts a background job with SIGINT ignored, and the processes that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

SENDING = {"GATEPOST_SLACK_BOT_TOKEN", "GATEPOST_NOTIFY_URLS", "GATEPOST_WEBHOOK_URL"}


def pytest_configure():
    """Every worker that a test starts reads the checkout's `.env`, whatever is taken out of its environment."""
    given = {name.upper() for name, value in dotenv_values(ENV_FILE, encoding=ENV_ENCODING).items() if value}
    if found := ", ".join(sorted(given & SENDING)):
        raise pytest.UsageError(f"{ENV_FILE} sets {found}, so the tests would send real messages. Move it away.")


@pytest.fixture(autouse=True)
def no_outside_settings(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("GATEPOST_", "TEMPORAL_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("TEMPORAL_CONFIG_FILE", os.devnull)


@pytest.fixture(autouse=True)
def unconfigured_log():
    """`capture_logs` leaves structlog configured, and a later test's `caplog` would then see nothing."""
    yield
    structlog.reset_defaults()


@pytest.fixture(autouse=True)
def patient_client(monkeypatch):
    """A busy machine, or a task lost with the worker that a deploy stops, must not make a decision read as `Queued`."""
    monkeypatch.setattr("gatepost.core.client.signaling.WORKER_WAIT_SECONDS", 60)


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """A real Temporal server, shared by the tests of one process. Tests that kill one start their own."""
    server = DevServer(tmp_path_factory.mktemp("temporal"), port=free_port(), ui_port=None)
    asyncio.run(server.start())
    yield server
    asyncio.run(server.stop())


@pytest.fixture
async def temporal(server):
    """A stage on the real server, with a task queue of its own and no worker until `serve`."""
    stage = TemporalStage(await Client.connect(server.address, task_queue=f"test-{uuid4().hex[:8]}"))
    yield stage
    await stage.stop()


@pytest.fixture
async def memory():
    stage = MemoryStage()
    yield stage
    await stage.stop()


@pytest.fixture(params=["memory", "temporal"])
def stage(request):
    """Each test that takes it runs twice: in memory, and on the real server."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def directory(tmp_path):
    return str(tmp_path / "store"), lambda: {each: each.stat().st_size for each in (tmp_path / "store").glob("*/*")}


@pytest.fixture
async def stored(server, monkeypatch):
    """Makes a stage whose client and worker have a payload store."""
    stages = []

    async def make(location, **options):
        with monkeypatch.context() as patch:
            patch.setenv("GATEPOST_PAYLOAD_STORE", location)
            stages.append(TemporalStage(await Client.connect(server.address, task_queue=uuid4().hex, **options)))
        return stages[-1]

    yield make
    for stage in stages:
        await stage.stop()
