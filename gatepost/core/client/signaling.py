"""Sends a signal, and finds out whether it counted."""

import asyncio
from contextlib import suppress
from copy import deepcopy
from uuid import uuid4

from gatepost.core.client import history
from gatepost.core.client.backend import Backend, Reader
from gatepost.core.client.run_view import RunView
from gatepost.core.client.signatures import Signer
from gatepost.core.engine.signal_parser import read_signal
from gatepost.core.model import ids
from gatepost.core.model.errors import NotFound, Queued
from gatepost.core.model.receipt import Code, Receipt, Refusal, Refused, is_receipt_of, unknown_request
from gatepost.core.model.request import Request, sole_question
from gatepost.core.model.serialization import Json, dump
from gatepost.core.model.signals import Decision, MalformedSignal, Signal
from gatepost.core.protocol.requests import SettledRequest

WORKER_WAIT_SECONDS = 5.0
"""Seconds to wait for a worker before saying that something is only queued."""


async def send_signal(
    backend: Backend, run_id: str, name: str, fields: dict[str, Json], signer: Signer, *, skip_context: bool = False
) -> tuple[Reader, Receipt]:
    """Raises `Refused` or `Queued` unless the signal counted."""
    fields = {"id": uuid4().hex[:16], **fields}
    signal = _valid(name, fields)
    reader = await _read(backend, run_id, signal, skip_context=skip_context)
    earlier = reader.view.receipt(signal)
    if isinstance(signal, Decision) and (earlier is None or earlier.code is Code.UNSIGNED):
        fields = _addressed(backend, reader.view, signal, fields, signer)
        signal = _valid(name, fields)
    as_released = read_signal(name, [dump(fields)], upgrade=lambda engine: False)
    if reader.view.receipt(signal) is None and not reader.view.closed and not _too_new(reader.view, as_released):
        await backend.signal(run_id, name, dump(fields))
        reader = await _judged(backend, reader, signal, as_released)
    receipt = reader.view.receipt(signal) or _too_new(reader.view, as_released)
    if receipt is None or receipt.code is Code.UNKNOWN_REQUEST:
        receipt = await _worked_out(backend, reader.view, signal, receipt)
    if not receipt.accepted:
        raise Refused(receipt, deepcopy(reader.view.requests.get(receipt.request_id or "")))
    return reader, receipt


def _valid(name: str, fields: dict[str, Json]) -> Signal:
    signal = read_signal(name, [dump(fields)])
    if isinstance(signal, MalformedSignal):
        raise Refused(Refusal(Code.INVALID, signal.reason, signal.errors).receipt(signal))
    return signal


def _addressed(
    backend: Backend, view: RunView, signal: Decision, fields: dict[str, Json], signer: Signer
) -> dict[str, Json]:
    """Naming the question that was open when we read the run keeps the answer from landing on a later one."""
    if signal.request_id is None and (question := sole_question(list(view.open.values()))) is not None:
        fields, signal = fields | {"request_id": question.id}, signal.model_copy(update={"request_id": question.id})
    return signer.signed(backend, view, signal, fields)


async def read_run(backend: Backend, run_id: str, *, skip_context: bool, to_wait: bool = False) -> Reader:
    try:
        return await (backend.follow if to_wait else backend.read)(
            ids.check_label(run_id, "The run id"), skip_context=skip_context
        )
    except NotFound as error:
        if owner := run_id.rpartition("~")[0]:
            raise NotFound(f"{error} If that is a request's id, its run is {owner!r}.") from None
        raise


async def find_request(backend: Backend, view: RunView, request_id: str) -> Request:
    """A copy, since other callers share the view."""
    if request_id in view.requests:
        return deepcopy(view.requests[request_id])
    for event in reversed(await history.events(backend, view)):
        if event.request is not None and event.request.id == request_id:
            return deepcopy(event.request)
    raise NotFound(unknown_request(view.run_id, request_id).message, "unknown_request")


async def _read(backend: Backend, run_id: str, signal: Signal, *, skip_context: bool) -> Reader:
    try:
        return await read_run(backend, run_id, skip_context=skip_context, to_wait=True)
    except NotFound as error:
        if isinstance(signal, Decision) and signal.decision and signal.request_id:
            refusal = Refusal(Code.UNKNOWN_REQUEST, f"There is no request {signal.request_id!r}. {error}")
            raise Refused(refusal.receipt(signal, request_id=signal.request_id)) from None
        raise


def _too_new(view: RunView, as_released: Signal) -> Receipt | None:
    """The refusal by a worker of the first release, to which a later kind of signal is malformed."""
    receipt = view.receipt(as_released) if isinstance(as_released, MalformedSignal) else None
    why = "An older worker took this, and does not know its kind. Upgrade it, and send this under a new id."
    return receipt and receipt.model_copy(update={"message": why, "errors": {}})


async def _judged(backend: Backend, reader: Reader, signal: Signal, as_released: Signal) -> Reader:
    def has_receipt(view: RunView) -> bool:
        return bool(view.receipt(signal) or _too_new(view, as_released))

    try:
        async with asyncio.timeout(WORKER_WAIT_SECONDS):
            return await history.until(backend, reader, has_receipt)
    except TimeoutError:
        raise Queued(
            f"The signal is stored, but no worker has judged it within {WORKER_WAIT_SECONDS:.0f} seconds. It will be "
            f"judged as of the time it arrived. To learn the verdict, send it again with id={signal.id!r}.",
            signal.id or "",
        ) from None


async def _worked_out(backend: Backend, view: RunView, signal: Signal, recorded: Receipt | None) -> Receipt:
    """The receipt from the whole trail, when the run has ended or no longer remembers the request."""
    named = signal.request_id if isinstance(signal, Decision) else None
    for event in await history.events(backend, view) if view.previous else ():
        if event.receipt and event.receipt.accepted and is_receipt_of(event.receipt, signal):
            return event.receipt
    if named is None:
        last = next(reversed(view.requests.values()), None)
        how = "" if last is None else f" {SettledRequest.of(last).refusal().message}"
        text = f"Run {view.run_id} has ended ({view.status}), so nothing is open.{how}"
        return Refusal(Code.NOTHING_OPEN, text).receipt(signal)
    with suppress(NotFound):
        closed = SettledRequest.of(await find_request(backend, view, named))
        if not closed.status.open:
            return closed.refusal().receipt(signal, request_id=named, status=closed.status, settled_by=closed.by)
    return recorded or unknown_request(view.run_id, named).receipt(signal, request_id=named)
