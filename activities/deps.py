"""What the nodes and actions share: opened once per worker, and handed to them as `ctx.deps`."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from activities.ledger import Ledger
from gatepost.settings import Section


class Settings(Section):
    ledger: Path = Path(".gatepost/ledger.db")


@dataclass(frozen=True)
class Deps:
    ledger: Ledger


@asynccontextmanager
async def lifespan() -> AsyncIterator[Deps]:
    yield Deps(ledger=Ledger(Settings.load().ledger))
