"""The blocks that `@action.preview` returns, and that `Result.interrupted(preview=)` takes."""

from gatepost.core.model.preview import Diff, Link, Table, Text

__all__ = ["Diff", "Link", "Table", "Text"]
