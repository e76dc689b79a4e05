"""A run's chunks as artifact updates. Each source is an artifact, which the task itself never holds."""

from collections.abc import Iterator
from itertools import groupby

from a2a.types import Artifact, Part, TaskArtifactUpdateEvent

from gatepost.core.model.chunk import Chunk
from gatepost.listeners.a2a.ids import ids_of

OPEN_DRAFTS = 1_000


class Drafts:
    """Those of one stream."""

    def __init__(self, task_id: str) -> None:
        self._task_id, self._context_id = task_id, ids_of(task_id).context
        self._open: dict[str, Chunk] = {}

    def updates(self, chunks: list[Chunk]) -> Iterator[TaskArtifactUpdateEvent]:
        """An attempt's first update does not append, and so replaces what a failed attempt wrote."""
        for (source, attempt), group in groupby(chunks, lambda chunk: (chunk.source, chunk.attempt)):
            together, before = list(group), self._open.pop(source, None)
            self._open[source] = together[-1]
            text = "".join(chunk.text for chunk in together)
            yield self._update(together[-1], text, append=before is not None and before.attempt == attempt)
        yield from self.close(keep=OPEN_DRAFTS)

    def close(self, *, keep: int = 0) -> Iterator[TaskArtifactUpdateEvent]:
        while len(self._open) > keep:
            yield self._update(self._open.pop(next(iter(self._open))), "", append=True, last=True)

    def _update(self, chunk: Chunk, text: str, *, append: bool, last: bool = False) -> TaskArtifactUpdateEvent:
        artifact = Artifact(
            artifact_id=f"draft-{chunk.source}",
            name=chunk.action or chunk.node,
            parts=[Part(text=text)],
            metadata={"node": chunk.node, "attempt": chunk.attempt},
        )
        return TaskArtifactUpdateEvent(
            task_id=self._task_id, context_id=self._context_id, artifact=artifact, append=append, last_chunk=last
        )
