"""What every command shares: its exit codes, its errors and its common options."""

import inspect
from collections.abc import Callable
from enum import IntEnum
from functools import wraps
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gatepost.cli.output import print_json, say

if TYPE_CHECKING:
    from gatepost.core.model.errors import GatepostError

DEFAULT_APP = "workflows:app"

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]
AppName = Annotated[str, typer.Argument(metavar="[APP]", help="The app, as module:attribute.")]
RunId = Annotated[str, typer.Argument(metavar="RUN", help="The run's id.", show_default=False)]


class Exit(IntEnum):
    FAILED = 1
    BAD_INPUT = 2
    REFUSED = 3
    QUEUED = 4
    OUTAGE = 5
    INTERRUPTED = 130


def guarded(command: Callable[..., Any]) -> Callable[..., None]:
    """Runs a command, async or plain, and turns a `GatepostError` into its message and exit code."""

    @wraps(command)
    def run(**arguments: Any) -> None:
        import asyncio

        from gatepost.core.model.errors import GatepostError

        try:
            if inspect.iscoroutine(started := command(**arguments)):
                asyncio.run(started)
        except GatepostError as error:
            _report(error, as_json=arguments.get("as_json", False))
            raise typer.Exit(exit_code(error)) from None
        except KeyboardInterrupt:
            raise typer.Exit(Exit.INTERRUPTED) from None

    return run


def exit_code(error: "GatepostError") -> Exit:
    from gatepost.core.model import errors
    from gatepost.core.model.receipt import Refused

    match error:
        case Refused() | errors.RunExists() | errors.WrongStatus():
            return Exit.REFUSED
        case errors.Queued() | errors.TimedOut():
            return Exit.QUEUED
        case errors.Unavailable():
            return Exit.OUTAGE
        case errors.Invalid() | errors.NotFound() | errors.GraphError():
            return Exit.BAD_INPUT
    return Exit.FAILED


def error_json(error: "GatepostError") -> dict[str, object]:
    from gatepost.core.model.errors import Queued
    from gatepost.core.model.receipt import Refused

    facts: dict[str, object] = {"code": error.code, "message": str(error)}
    if isinstance(error, Refused):
        facts["receipt"] = error.receipt
    if isinstance(error, Queued):
        facts["id"] = error.id
    return {"error": facts}


def _report(error: "GatepostError", *, as_json: bool) -> None:
    say(f"{error.code}: {error}", err=True)
    if as_json:
        print_json(error_json(error))
