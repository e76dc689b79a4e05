"""The client for blocking code. Its methods are made from the async ones."""

from __future__ import annotations

import asyncio
import functools
import os
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from typing import Any, Concatenate, ParamSpec, TypeVar

import temporalio.client

from gatepost.keys import KeyFile
from gatepost.temporal.client import Client

P = ParamSpec("P")
T = TypeVar("T")
_END: Any = object()


_loops: dict[int, asyncio.AbstractEventLoop] = {}


def _loop() -> asyncio.AbstractEventLoop:
    """One per process: a fork has its parent's loop, but not the thread that ran it."""
    if (pid := os.getpid()) not in _loops:
        loop = asyncio.new_event_loop()
        if _loops.setdefault(pid, loop) is loop:
            threading.Thread(target=loop.run_forever, name="gatepost-sync", daemon=True).start()
        else:
            loop.close()  # another thread was first
    return _loops[pid]


def _wait(work: Awaitable[T]) -> T:
    async def awaited() -> T:
        return await work

    future = asyncio.run_coroutine_threadsafe(awaited(), _loop())
    try:
        return future.result()
    finally:
        future.cancel()  # on Ctrl-C


def _blocking(
    method: Callable[Concatenate[Client, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate[SyncClient, P], T]:
    def call(self: SyncClient, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return _wait(method(self._client, *args, **kwargs))

    functools.update_wrapper(call, method)
    return call


def _iterating(
    method: Callable[Concatenate[Client, P], AsyncIterator[T]],
) -> Callable[Concatenate[SyncClient, P], Iterator[T]]:
    def call(self: SyncClient, /, *args: P.args, **kwargs: P.kwargs) -> Iterator[T]:
        items = method(self._client, *args, **kwargs)
        while (item := _wait(anext(items, _END))) is not _END:
            yield item

    functools.update_wrapper(call, method)
    return call


class SyncClient:
    """`Client` for blocking code: the same calls, with plain iterators for the listings. Threads may share one."""

    def __init__(
        self, temporal: temporalio.client.Client, *, task_queue: str | None = None, signing_key: KeyFile | None = None
    ) -> None:
        self._client = Client(temporal, task_queue=task_queue, signing_key=signing_key)
        self.task_queue = self._client.task_queue

    @classmethod
    def connect(
        cls,
        address: str | None = None,
        *,
        task_queue: str | None = None,
        signing_key: KeyFile | None = None,
        **options: Any,
    ) -> SyncClient:
        """See `Client.connect`."""
        client = _wait(Client.connect(address, task_queue=task_queue, signing_key=signing_key, **options))
        return cls(client.temporal, task_queue=client.task_queue, signing_key=signing_key)

    start = _blocking(Client.start)
    invoke = _blocking(Client.invoke)
    call = _blocking(Client.call)
    propose = _blocking(Client.propose)
    result = _blocking(Client.result)
    resume = _blocking(Client.resume)
    wait = _blocking(Client.wait)
    send = _blocking(Client.send)
    get = _blocking(Client.get)
    request = _blocking(Client.request)
    approve = _blocking(Client.approve)
    approve_all = _blocking(Client.approve_all)
    reject = _blocking(Client.reject)
    claim = _blocking(Client.claim)
    release = _blocking(Client.release)
    reassign = _blocking(Client.reassign)
    comment = _blocking(Client.comment)
    allow = _blocking(Client.allow)
    wait_decision = _blocking(Client.wait_decision)
    grant = _blocking(Client.grant)
    revoke = _blocking(Client.revoke)
    grant_audit = _blocking(Client.grant_audit)
    checkpoint = _blocking(Client.checkpoint)
    checkpoints = _blocking(Client.checkpoints)
    audit = _blocking(Client.audit)
    cancel = _blocking(Client.cancel)
    retry = _blocking(Client.retry)
    fork = _blocking(Client.fork)
    delete = _blocking(Client.delete)
    runs = _iterating(Client.runs)
    inbox = _iterating(Client.inbox)
    grants = _iterating(Client.grants)
    events = _iterating(Client.events)
    stream = _iterating(Client.stream)
    decisions = _iterating(Client.decisions)
