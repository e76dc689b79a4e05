"""What the nodes and actions share: opened once per worker, and handed to them as `ctx.deps`."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from pydantic_settings import BaseSettings, SettingsConfigDict

from activities.ledger import Ledger


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="GATEPOST_", env_file=".env", env_file_encoding="utf-8-sig", env_ignore_empty=True, extra="ignore"
    )

    ledger: Path = Path(".gatepost/ledger.db")


@dataclass(frozen=True)
class Deps:
    ledger: Ledger


@asynccontextmanager
async def lifespan() -> AsyncIterator[Deps]:
    yield Deps(ledger=Ledger(Settings().ledger))
