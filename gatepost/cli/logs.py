"""How a process of gatepost's own logs. The library leaves that to whoever runs it."""

import logging
import sys
from typing import Any

import structlog
from structlog.typing import EventDict
from temporalio import activity
from temporalio.runtime import LogForwardingConfig, LoggingConfig, Runtime, TelemetryConfig

from gatepost.cli.output import visible
from gatepost.cli.settings import LogSettings


def configure_logging() -> None:
    """Everything goes to stderr, once: readable at a terminal, and as JSON lines elsewhere.

    Call it before the first connection to Temporal.
    """
    settings = LogSettings.load()
    as_json = settings.log_format == "json" or (settings.log_format == "auto" and not sys.stderr.isatty())
    shared: list[Any] = [
        structlog.contextvars.merge_contextvars,
        structlog.stdlib.add_log_level,
        structlog.processors.TimeStamper("iso") if as_json else structlog.processors.TimeStamper("%H:%M:%S", utc=False),
        structlog.processors.format_exc_info,
    ]
    formatter = structlog.stdlib.ProcessorFormatter(
        foreign_pre_chain=[*shared, structlog.stdlib.add_logger_name, _name_the_step],
        processors=[structlog.stdlib.ProcessorFormatter.remove_processors_meta, *_renderers(as_json)],
    )
    handler = logging.StreamHandler()
    handler.setFormatter(formatter)
    logging.basicConfig(handlers=[handler], level=settings.log_level.upper(), force=True)
    logging.captureWarnings(True)
    _quieten_libraries()
    structlog.configure(
        processors=[structlog.stdlib.filter_by_level, *shared, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
        wrapper_class=structlog.stdlib.BoundLogger,
    )


def _renderers(as_json: bool) -> list[Any]:
    if as_json:
        return [structlog.processors.JSONRenderer()]
    plain = structlog.dev.plain_traceback
    return [_as_text, structlog.dev.ConsoleRenderer(colors=sys.stderr.isatty(), exception_formatter=plain)]


def _quieten_libraries() -> None:
    # At lower levels these name each URL that is called, and a webhook's may hold a secret.
    for library in ("temporalio", "httpx", "httpcore", "apprise", "mcp", "slack_sdk", "slack_bolt"):
        logging.getLogger(library).setLevel(max(logging.WARNING, logging.root.level))
    activity.logger.activity_info_on_message = False
    # The SDK's native half prints by itself unless it is given a logger.
    forwarding = LogForwardingConfig(logging.getLogger("temporalio"), prepend_target_on_message=False)
    telemetry = TelemetryConfig(logging=LoggingConfig(LoggingConfig.default.filter, forwarding))
    Runtime.set_default(Runtime(telemetry=telemetry), error_if_already_set=False)


def _name_the_step(_logger: object, _level: str, event: EventDict) -> EventDict:
    """The SDK is what logs a failed attempt. This gives its line the keys that gatepost's own have."""
    if info := getattr(event["_record"], "temporal_activity", None):
        event.update(run_id=info.get("workflow_id"), node=info.get("activity_type"), attempt=info.get("attempt"))
    return event


def _as_text(_logger: object, _level: str, event: EventDict) -> EventDict:
    return {
        key: visible(value, keep="\n" if key == "exception" else "") if isinstance(value, str) else value
        for key, value in event.items()
    }
