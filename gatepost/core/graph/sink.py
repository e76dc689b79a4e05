"""Where `ctx.stream` writes. Whatever runs an attempt sets it, and a context keeps the one that it was made under."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class Sink:
    """This one drops everything."""

    def write(self, text: str) -> None:
        """It never blocks, and any thread may call it."""

    async def flush(self) -> bool:
        """Give readers a moment to get the last chunks. Only the first call waits.

        The attempt has its outcome by now, and must not lose it for a display. So a cancel only makes this False.
        """
        return True


_current: ContextVar[Sink] = ContextVar("gatepost.sink")


def current_sink() -> Sink:
    return _current.get(None) or Sink()


@contextmanager
def writing_to(sink: Sink) -> Iterator[None]:
    token = _current.set(sink)
    try:
        yield
    finally:
        _current.reset(token)
