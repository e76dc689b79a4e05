"""The settings of the client and the worker, Temporal's own `TEMPORAL_*` among them."""

import os
from typing import Annotated

from dotenv import dotenv_values
from pydantic import Field
from temporalio.envconfig import ClientConfig, ClientConnectConfig

from gatepost.core.model.errors import Invalid, describe
from gatepost.settings import ENV_ENCODING, ENV_FILE, Section, not_utf8

DEFAULT_ADDRESS = "127.0.0.1:7233"


class Settings(Section):
    task_queue: Annotated[str, Field(min_length=1, max_length=200)] = "gatepost"
    data_converter: str | None = None
    payload_store: str | None = None
    rollover_events: Annotated[int, Field(ge=20, le=10_000)] = 4000
    max_polls: Annotated[int, Field(ge=0, le=100_000)] = 400
    index_inbox: bool = False


def temporal_options() -> ClientConnectConfig:
    """The arguments of Temporal's `Client.connect`, as its variables and profiles give them."""
    try:
        saved = dotenv_values(ENV_FILE, encoding=ENV_ENCODING)
    except UnicodeError:
        raise not_utf8() from None
    env = {key.upper(): value.strip() for source in (saved, os.environ) for key, value in source.items() if value}
    try:
        return ClientConfig.load_client_connect_config(
            override_env_vars={
                key: value for key, value in env.items() if key.startswith("TEMPORAL_") or key in os.environ
            }
        )
    except (RuntimeError, OSError) as error:
        raise Invalid(f"Temporal's client settings cannot be read: {describe(error)}") from None


def configured_address() -> str | None:
    return temporal_options().get("target_host") or None


def configured_namespace() -> str:
    return temporal_options().get("namespace") or "default"
