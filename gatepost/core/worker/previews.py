"""Makes a request's preview. Nothing that goes wrong with it keeps the request from opening."""

import asyncio
import re

from gatepost.core.graph.action import ActionDefinition
from gatepost.core.graph.invoke import invoke_by_name
from gatepost.core.model import limits
from gatepost.core.model.errors import Invalid, brief, describe
from gatepost.core.model.preview import Diff, Link, Table, Text, web_address
from gatepost.core.model.serialization import Json, check_size, dump
from gatepost.core.protocol.activities import PreviewInput, PreviewResult
from gatepost.core.protocol.transitions import Preview
from gatepost.core.worker.served_app import ServedApp


async def run_preview(served: ServedApp, task: PreviewInput) -> PreviewResult:
    action = served.app.action(task.graph, task.action)
    if action is None:
        return PreviewResult(preview=Preview(error=f"The deployed code has no action {task.action!r}."))
    return PreviewResult(preview=await preview_of(action, task.params) or Preview())


async def preview_of(action: ActionDefinition, params: Json) -> Preview | None:
    """None if the action has no preview."""
    if action.preview_fn is None:
        return None
    limit = asyncio.timeout(seconds := limits.PREVIEW_TIMEOUT.total_seconds())
    try:
        async with limit:
            return captured(await invoke_by_name(action.preview_fn, action.parameters.arguments(params)))
    except Exception as error:
        what = f"took more than {seconds:g} seconds." if limit.expired() else f"raised {describe(error)}"
        return Preview(error=f"The preview {what}")


def captured(given: object) -> Preview:
    """What is stored of one block, or a list of them."""
    blocks = given if isinstance(given, list | tuple) else [] if given is None else [given]
    try:
        preview = Preview(blocks=tuple(map(_checked, blocks)))
        check_size(len(dump(preview)), limits.PREVIEW_BYTES, "The preview", "Show less, and link to the rest.")
    except Invalid as error:
        return Preview(error=str(error))
    return preview


def _checked(block: object) -> Text | Table | Diff | Link:
    if not isinstance(block, Text | Table | Diff | Link):
        raise Invalid(f"A preview is made of Text, Table, Diff and Link from gatepost.preview, not {brief(block)}.")
    if isinstance(block, Link) and web_address(block.url) is None:
        return Text(re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", f"{block.label} {block.url}".strip()))
    return block
