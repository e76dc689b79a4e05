"""Holds an attempt's chunks: the window that is published, and the backlog that waits for room in it."""

import threading
from collections import deque
from dataclasses import dataclass
from math import inf

from gatepost.core.model.errors import clip
from gatepost.core.model.serialization import dump

WINDOW_BYTES = 32_000
"""A run may have 100 attempts at once, and Temporal terminates one whose heartbeats add up to 8 MB."""
BACKLOG_BYTES = 500_000
PIECE_LENGTH = WINDOW_BYTES // 8
"""A text too large for a window is cut to this. No character takes more than 7 bytes of JSON."""


@dataclass(slots=True)
class _Entry:
    index: int
    text: str
    size: int
    keep_until: float = inf


class ChunkBuffer:
    """Any thread may `add`. A full backlog drops its oldest chunks, so nothing ever waits."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._backlog: deque[_Entry] = deque()
        self._window: deque[_Entry] = deque()
        self._backlog_bytes = self._window_bytes = self._count = 0

    @property
    def unpublished(self) -> bool:
        return bool(self._backlog or (self._window and self._window[-1].keep_until == inf))

    def add(self, text: str) -> None:
        pieces = _pieces(clip(text, len(text)))
        with self._lock:
            for piece, size in pieces:
                self._backlog.append(_Entry(self._count, piece, size))
                self._count += 1
                self._backlog_bytes += size
                while self._backlog_bytes > BACKLOG_BYTES:
                    self._backlog_bytes -= self._backlog.popleft().size

    def slide(self, now: float) -> tuple[int, tuple[str, ...]]:
        """Move the window on as far as it may go, and return its first index and its texts."""
        with self._lock:
            while self._backlog and self._make_room(self._backlog[0], now):
                self._window.append(entry := self._backlog.popleft())
                self._backlog_bytes -= entry.size
                self._window_bytes += entry.size
        return self._window[0].index, tuple(entry.text for entry in self._window)

    def published(self, keep_until: float) -> None:
        """Readers can see the window now. What is new in it stays until then."""
        for entry in reversed(self._window):
            if entry.keep_until != inf:
                break
            entry.keep_until = keep_until

    def _make_room(self, entry: _Entry, now: float) -> bool:
        """A chunk leaves only when it must, so that a late reader gets as much as there is room for."""
        window = self._window
        while window and (self._window_bytes + entry.size > WINDOW_BYTES or window[-1].index + 1 != entry.index):
            if window[0].keep_until > now:
                return False
            self._window_bytes -= window.popleft().size
        return True


def _pieces(text: str) -> list[tuple[str, int]]:
    if (size := len(dump(text)) + 1) <= WINDOW_BYTES:
        return [(text, size)]
    return [each for at in range(0, len(text), PIECE_LENGTH) for each in _pieces(text[at : at + PIECE_LENGTH])]
