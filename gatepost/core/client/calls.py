"""What every group of the client's calls is built on."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from gatepost.core.client import history
from gatepost.core.client.backend import Backend, Reader
from gatepost.core.client.run_view import RunView
from gatepost.core.client.signaling import read_run
from gatepost.core.model import ids
from gatepost.core.model.errors import Invalid, NotFound
from gatepost.core.model.serialization import Json, plain
from gatepost.core.model.signing import SigningKey


class Calls:
    def __init__(self, backend: Backend, key: SigningKey | None = None) -> None:
        self._backend, self._key = backend, key

    def _sent_by(self, by: str | None, fields: Mapping[str, object]) -> dict[str, Json]:
        given = {**fields, "by": by}
        return {key: plain(value, key) for key, value in given.items() if value is not None}

    async def _read(self, run_id: str, *, skip_context: bool = False) -> Reader:
        return await read_run(self._backend, run_id, skip_context=skip_context)

    async def _follow(self, run_id: str, *, skip_context: bool = False) -> Reader:
        return await read_run(self._backend, run_id, skip_context=skip_context, to_wait=True)

    async def _read_for(self, request_id: str, *, skip_context: bool = True, to_wait: bool = False) -> Reader:
        run_id = ids.run_of(request_id)
        try:
            return await read_run(self._backend, run_id, skip_context=skip_context, to_wait=to_wait)
        except (NotFound, Invalid) as error:
            raise NotFound(f"There is no request {request_id[:250]!r}. {error}", "unknown_request") from None

    async def _until(self, reader: Reader, done: Callable[[RunView], bool]) -> RunView:
        return (await history.until(self._backend, reader, done)).view
