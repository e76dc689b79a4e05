"""Adds gatepost's search attributes to a namespace, from one worker at a time.

The server picks a free column and then saves its choice, with no lock. Two calls at once can give one name two columns,
or drop the other call's name.
"""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any

from temporalio.api.enums.v1 import IndexedValueType
from temporalio.api.operatorservice.v1 import AddSearchAttributesRequest
from temporalio.client import Client
from temporalio.common import SearchAttributeIndexedValueType, SearchAttributeKey
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from gatepost.core.model.errors import Invalid, Unavailable
from gatepost.core.model.log import log
from gatepost.temporal.rpc import backing_off, reaching
from gatepost.temporal.workflows.attributes import ATTRIBUTES, INDEX

LOCK = "gatepost.search-attributes"
"""The id, type and task queue of a workflow that no worker runs. Whoever started it holds the lock while it is open."""
LEASE = timedelta(seconds=30)
"""Then Temporal times that workflow out, which frees the lock of a worker that was killed."""
REGISTER_SECONDS = 90
POLL_SECONDS = 0.2

Keys = Sequence[SearchAttributeKey[Any]]
_TYPES = {
    SearchAttributeIndexedValueType.KEYWORD: ("Keyword", IndexedValueType.INDEXED_VALUE_TYPE_KEYWORD),
    SearchAttributeIndexedValueType.KEYWORD_LIST: ("KeywordList", IndexedValueType.INDEXED_VALUE_TYPE_KEYWORD_LIST),
}


async def register_index(temporal: Client) -> bool:
    """Whether the namespace now has the attributes of the inbox's index. Everything works without them."""
    try:
        await register(temporal, INDEX)
    except Unavailable as error:
        log().warning("the inbox is not indexed until this is mended and the worker restarted", error=str(error))
        return False
    return True


async def register(temporal: Client, keys: Keys = ATTRIBUTES) -> None:
    """Add the search attributes that the namespace lacks, and wait until the server's caches have them."""
    if not await _missing(temporal, keys):
        return
    async with reaching(temporal, seconds=REGISTER_SECONDS):
        added = False
        while await _missing(temporal, keys):
            added = added or await _add_if_unlocked(temporal, keys)
            await asyncio.sleep(POLL_SECONDS)
    await asyncio.sleep(1)  # each of its services has a cache, and only one can be asked


async def _add_if_unlocked(temporal: Client, keys: Keys) -> bool:
    """False if another worker holds the lock, or this one ran out of time."""
    with suppress(WorkflowAlreadyStartedError, TimeoutError):
        # A call that is cut off may still be at work in the server, so the lock is then left to expire.
        async with asyncio.timeout(LEASE.total_seconds() * 2 / 3):
            lock = await temporal.start_workflow(LOCK, id=LOCK, task_queue=LOCK, execution_timeout=LEASE)
            refusal = await _add_missing(temporal, keys)
        with suppress(RPCError):  # it expires anyway
            await lock.terminate(reason="The lock is released.")
        if refusal:
            raise refusal
        return True
    return False


async def _add_missing(temporal: Client, keys: Keys) -> Unavailable | None:
    """Returns the error to raise if the server refuses."""
    missing = await _missing(temporal, keys)
    for at, key in enumerate(missing):
        request = AddSearchAttributesRequest(
            namespace=temporal.namespace, search_attributes={key.name: _TYPES[key.indexed_value_type][1]}
        )
        try:
            await temporal.operator_service.add_search_attributes(request)
        except RPCError as error:
            if error.status is not RPCStatusCode.ALREADY_EXISTS and not await _known(temporal, key.name):
                return _refused(temporal.namespace, missing[at:], error)
    return None


async def _missing(temporal: Client, keys: Keys) -> Keys:
    return [key for key in keys if not await _known(temporal, key.name)]


async def _known(temporal: Client, name: str) -> bool:
    """By a query, since listing the attributes may be as forbidden as adding one."""
    query = f"WorkflowId = 'gatepost.probe' AND {name} = 'x'"
    try:
        await backing_off(temporal, lambda: temporal.count_workflows(query))
    except Invalid:
        return False
    return True


def _refused(namespace: str, keys: Keys, error: RPCError) -> Unavailable:
    types = {key.name: _TYPES[key.indexed_value_type][0] for key in keys}
    cloud = " ".join(f"--search-attribute {name}={type}" for name, type in types.items())
    own = " ".join(f"--name {name} --type {type}" for name, type in types.items())
    return Unavailable(
        f"gatepost could not add the search attributes that it needs ({error.message}). Have an admin add them.\n"
        f"On Temporal Cloud:\n  tcld namespace search-attributes add --namespace {namespace} {cloud}\n"
        f"On your own server:\n  temporal operator search-attribute create --namespace {namespace} {own}"
    )
