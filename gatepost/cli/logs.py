"""How a process of gatepost's own logs. The library leaves that to whoever runs it."""

import logging
import sys
from typing import Annotated, Any, Literal

import structlog
from pydantic import BeforeValidator
from structlog.typing import EventDict

from gatepost.cli.output import visible
from gatepost.settings import Section

_folded = BeforeValidator(lambda word: word.strip().lower())


class LogSettings(Section):
    log_format: Annotated[Literal["auto", "text", "json"], _folded] = "auto"
    log_level: Annotated[Literal["debug", "info", "warning", "error"], _folded] = "info"


def configure_logging() -> None:
    """Everything goes to stderr, once: readable at a terminal, and as JSON lines elsewhere."""
    settings = LogSettings.load()
    as_json = settings.log_format == "json" or (settings.log_format == "auto" and not sys.stderr.isatty())
    shared: list[Any] = [
        structlog.contextvars.merge_contextvars,
        structlog.stdlib.add_log_level,
        structlog.processors.TimeStamper("iso") if as_json else structlog.processors.TimeStamper("%H:%M:%S", utc=False),
        structlog.processors.format_exc_info,
    ]
    console = structlog.dev.ConsoleRenderer(
        colors=sys.stderr.isatty(), exception_formatter=structlog.dev.plain_traceback
    )
    render: list[Any] = [structlog.processors.JSONRenderer()] if as_json else [_as_text, console]
    handler = logging.StreamHandler()
    handler.addFilter(_is_news)
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=[*shared, structlog.stdlib.add_logger_name],
            processors=[structlog.stdlib.ProcessorFormatter.remove_processors_meta, *render],
        )
    )
    logging.basicConfig(handlers=[handler], level=settings.log_level.upper(), force=True)
    # At lower levels these name each URL that is called, and a webhook's may hold a secret.
    for library in ("temporalio", "httpx", "httpcore", "apprise"):
        logging.getLogger(library).setLevel(max(logging.WARNING, logging.root.level))
    structlog.configure(
        processors=[structlog.stdlib.filter_by_level, *shared, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
        wrapper_class=structlog.stdlib.BoundLogger,
    )


def _is_news(record: logging.LogRecord) -> bool:
    """The engine logs a failed attempt itself, with its run and node."""
    return not (record.name.startswith("temporalio") and str(record.msg).startswith("Completing activity as failed"))


def _as_text(_logger: object, _level: str, event: EventDict) -> EventDict:
    return {
        key: visible(value, keep="\n" if key == "exception" else "") if isinstance(value, str) else value
        for key, value in event.items()
    }
