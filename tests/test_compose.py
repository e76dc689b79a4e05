"""The Compose stack, as far as it can be checked with no Docker engine."""

import asyncio
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from temporalio import activity
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.worker import Worker

from gatepost.server.settings import ServerSettings
from gatepost.server.tokens import hashed
from gatepost.temporal.devserver.binary import temporal_binary
from gatepost.temporal.devserver.server import RETENTION, DevServer, free_port
from tests.stages import eventually

ROOT = Path(__file__).parent.parent
DOCKERFILE = (ROOT / "Dockerfile").read_text()
JOBS = {"schema", "namespace"}


def compose_command():
    for command in (["docker-compose"], ["docker", "compose"]):
        if shutil.which(command[0]) and not subprocess.run([*command, "version"], capture_output=True).returncode:
            return command
    if os.environ.get("CI"):
        pytest.fail("CI must have Docker Compose")
    pytest.skip("Docker Compose is not installed")


@pytest.fixture(scope="module")
def stack():
    command = [*compose_command(), "--env-file", os.devnull, "config", "--format", "json"]
    return json.loads(subprocess.check_output(command, cwd=ROOT))


@pytest.fixture
async def server(tmp_path):
    async with DevServer(tmp_path, port=free_port(), ui_port=None) as server:
        yield server


def test_every_image_is_pinned(stack):
    images = [service["image"] for service in stack["services"].values() if "build" not in service]
    images += re.findall(r"^FROM (\S+)", DOCKERFILE, re.MULTILINE)
    assert len(images) == len(stack["services"]) - 1  # the worker and the server share one
    assert [image for image in images if not re.search(r":\d+\.\d+", image)] == []


def test_every_lasting_service_has_a_health_check(stack):
    assert {name for name, service in stack["services"].items() if "healthcheck" not in service} == JOBS


def test_a_service_starts_only_when_what_it_needs_is_ready(stack):
    waits = [wait for service in stack["services"].values() for wait in service.get("depends_on", {}).items()]
    assert {name for name, _ in waits} == {"postgres", "temporal", *JOBS}
    for name, wait in waits:
        assert wait["condition"] == ("service_completed_successfully" if name in JOBS else "service_healthy")


def test_the_database_is_on_a_named_volume(stack):
    (volume,) = stack["services"]["postgres"]["volumes"]
    assert (volume["type"], volume["target"]) == ("volume", "/var/lib/postgresql/data")
    assert volume["source"] in stack["volumes"]


def test_only_temporal_its_ui_and_the_inbox_are_published_and_only_on_loopback(stack):
    ports = [port for service in stack["services"].values() for port in service.get("ports", [])]
    assert {f"{port['host_ip']}:{port['published']}" for port in ports} == {
        "127.0.0.1:7233",
        "127.0.0.1:8233",
        "127.0.0.1:8000",
    }


def test_every_mounted_file_exists(stack):
    volumes = [volume for service in stack["services"].values() for volume in service.get("volumes", [])]
    assert {Path(volume["source"]).exists() for volume in volumes if volume["type"] == "bind"} == {True}


def test_the_worker_is_not_root_and_uses_the_stacks_server(stack):
    assert re.findall(r"^USER (\S+)", DOCKERFILE, re.MULTILINE)[-1] not in {"root", "0"}
    assert stack["services"]["worker"]["environment"]["TEMPORAL_ADDRESS"] == "temporal:7233"


@pytest.mark.parametrize("service", ["worker", "server"])
def test_a_service_is_given_the_settings_that_it_reads_and_no_others(service, tmp_path):
    table = re.findall(r"^\| `(GATEPOST_\w+)` \|[^|]*\| ([^|]+) \|", (ROOT / "docs/reference.md").read_text(), re.M)
    (tmp_path / ".env").write_text("".join(f"{name}=given\n" for name, _ in table))
    command = [*compose_command(), "--env-file", tmp_path / ".env", "config", "--format", "json"]
    given = json.loads(subprocess.check_output(command, cwd=ROOT))["services"][service]["environment"]
    read = {name for name, readers in table if {service, "all", "commands"} & set(re.split(r"[,;] ", readers))}
    assert {name for name, value in given.items() if value} == read | {"TEMPORAL_ADDRESS"}


def test_the_server_has_no_way_in_until_the_token_command_has_written_one(stack, tmp_path):
    def settings(stack):
        given = stack["services"]["server"]["environment"].items()
        fields = {name.removeprefix("GATEPOST_").lower(): value for name, value in given if value}
        return ServerSettings(_env_file=None, **fields)

    assert not settings(stack).authenticates
    made = subprocess.run(
        [Path(sys.executable).with_name("gatepost"), "token", "Ana Lima", "--scope", "start,review", "--print"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=True,
    )
    (tmp_path / ".env").write_text(made.stdout)
    command = [*compose_command(), "--env-file", tmp_path / ".env", "config", "--format", "json"]
    owners = settings(json.loads(subprocess.check_output(command, cwd=ROOT))).token_owners
    assert owners[hashed(made.stderr.split()[-1])].name == "Ana Lima"


@pytest.mark.slow
def test_with_signing_the_server_gets_the_private_key_and_the_worker_only_the_trusted_ones():
    files = ["--file", "docker-compose.yml", "--file", "docker/signing.yml"]
    command = [*compose_command(), *files, "--env-file", os.devnull, "config", "--format", "json"]
    services = json.loads(subprocess.check_output(command, cwd=ROOT))["services"]
    for name, setting, source in [
        ("server", "SIGNING_KEY", "keys/inbox.key"),
        ("worker", "TRUSTED_KEYS", "keys/trusted"),
    ]:
        shared, keys = sorted(services[name]["volumes"], key=lambda volume: volume["target"])
        assert (shared["target"], Path(keys["source"]), keys["read_only"]) == ("/data", ROOT / source, True)
        assert Path(services[name]["environment"][f"GATEPOST_{setting}"]).is_relative_to(keys["target"])


def test_the_build_context_is_exactly_what_the_image_copies():
    copies = re.findall(r"^COPY (.+) \S+$", DOCKERFILE, re.MULTILINE)
    let_in = re.findall(r"^!(.+)$", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    assert set(" ".join(copies).split()) == set(let_in)


async def test_the_namespace_job_sets_long_retention_and_can_run_again(stack, server, tmp_path):
    (tmp_path / "temporal").symlink_to(await temporal_binary())
    env = stack["services"]["namespace"]["environment"] | {
        "PATH": f"{tmp_path}:{os.defpath}",
        "HOME": str(tmp_path),
        "TEMPORAL_ADDRESS": server.address,
        "TEMPORAL_NAMESPACE": "fresh",
    }
    for _ in range(2):
        subprocess.run(["sh", ROOT / "docker" / "namespace.sh"], env=env, check=True)
    client = await Client.connect(server.address)
    described = await client.workflow_service.describe_namespace(DescribeNamespaceRequest(namespace="fresh"))
    assert described.config.workflow_execution_retention_ttl.ToTimedelta() == RETENTION


async def test_the_worker_is_healthy_only_once_it_polls(server, tmp_path):
    @activity.defn
    async def step(): ...

    def health():
        env = {"HOME": str(tmp_path), "TEMPORAL_ADDRESS": server.address}
        return subprocess.run([sys.executable, ROOT / "docker" / "worker_health.py"], env=env).returncode

    assert health() == 1
    async with Worker(await Client.connect(server.address), task_queue="gatepost", activities=[step]):
        await eventually(lambda: asyncio.to_thread(lambda: health() == 0), 60)
