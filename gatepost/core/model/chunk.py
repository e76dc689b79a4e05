"""A piece of what a node or an action streams."""

from pydantic import BaseModel, ConfigDict


class Chunk(BaseModel):
    """Text for display. The step's result is what counts.

    `source` names one entry into `node`, or one call of its `action`, so it differs between parallel branches. A
    later `attempt` of a source replaces the earlier ones. `index` counts an attempt's chunks from 0, so a gap shows.
    """

    model_config = ConfigDict(frozen=True, defer_build=True)

    node: str
    action: str | None = None
    source: str
    attempt: int
    index: int
    text: str
