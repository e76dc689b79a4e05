"""The client that talks to Temporal."""

from __future__ import annotations

import asyncio
from dataclasses import replace
from typing import Any

import temporalio.client
from temporalio.converter import DataConverter
from temporalio.service import PayloadLimitsConfig, RetryConfig

from gatepost.core.client.base import BaseClient
from gatepost.core.model import ids
from gatepost.core.model.errors import Invalid, Unavailable, clip
from gatepost.keys import KeyFile, signing_key_of
from gatepost.loading import load
from gatepost.temporal.backend import TemporalBackend
from gatepost.temporal.payload_store.drivers import open_store
from gatepost.temporal.settings import DEFAULT_ADDRESS, Settings, temporal_options
from gatepost.temporal.telemetry import prometheus, tracing

CONNECT_SECONDS = 5


class Client(BaseClient):
    """Starts, answers and reads runs. It needs no graph code.

    `Client(temporal_client)` wraps a Temporal client that you have, with its codec and payload store.
    """

    def __init__(
        self, temporal: temporalio.client.Client, *, task_queue: str | None = None, signing_key: KeyFile | None = None
    ) -> None:
        if not isinstance(temporal, temporalio.client.Client):
            raise Invalid("Client(...) wraps a Temporal client. To connect, write: await Client.connect(address).")
        self.temporal = temporal
        self.task_queue = ids.check_label(task_queue or Settings.load().task_queue, "The task queue")
        super().__init__(TemporalBackend(temporal, self.task_queue), signing_key_of(signing_key))

    @classmethod
    async def connect(
        cls,
        address: str | None = None,
        *,
        task_queue: str | None = None,
        metrics: str | None = None,
        signing_key: KeyFile | None = None,
        **options: Any,
    ) -> Client:
        """Connect as Temporal's own settings say. It never starts a server.

        `options` go to Temporal's `Client.connect`, and win over the settings.
        `metrics` is an `IP:port` on which to serve Prometheus metrics, for a worker.
        `signing_key` is the file of the key that signs its decisions, by default `GATEPOST_SIGNING_KEY`.
        """
        options = {
            "retry_config": RetryConfig(max_elapsed_time_millis=3000, max_interval_millis=500),
            "payload_limits": PayloadLimitsConfig(memo_warn_size=0),
            "interceptors": tracing(),
            **({"runtime": prometheus(metrics)} if metrics else {}),
            **temporal_options(),
            **options,
        }
        options["target_host"] = address = address or options.get("target_host") or DEFAULT_ADDRESS
        settings = Settings.load()
        if "data_converter" not in options and settings.data_converter:
            advice = "GATEPOST_DATA_CONVERTER must name one."
            options["data_converter"] = load(settings.data_converter, DataConverter, "converter", advice)
        converter = options.get("data_converter", DataConverter.default)
        if converter.external_storage is None and (store := settings.payload_store):
            options["data_converter"] = replace(converter, external_storage=await open_store(store))
        try:
            temporal = await asyncio.wait_for(temporalio.client.Client.connect(**options), CONNECT_SECONDS)
        except TypeError as error:
            raise Invalid(f"Temporal's client does not take these options: {error}") from None
        except (RuntimeError, TimeoutError, ValueError) as error:
            raise Unavailable(
                f"Cannot reach Temporal at {address}: {_cause(error)}. "
                "Check TEMPORAL_ADDRESS, or start a local server with `gatepost dev`."
            ) from None
        return cls(temporal, task_queue=task_queue, signing_key=signing_key)


def _cause(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return f"no answer in {CONNECT_SECONDS} seconds"
    return "the connection was refused" if "refused" in str(error).lower() else clip(str(error), 300)
