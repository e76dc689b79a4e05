"""The settings that only a process of gatepost's own reads."""

from typing import Annotated, Literal

from pydantic import BeforeValidator

from gatepost.settings import Section

_folded = BeforeValidator(lambda word: word.strip().lower())


class LogSettings(Section):
    log_format: Annotated[Literal["auto", "text", "json"], _folded] = "auto"
    log_level: Annotated[Literal["debug", "info", "warning", "error"], _folded] = "info"


class WorkerSettings(Section):
    metrics: str | None = None
