"""One page of the open requests, as a reviewer has narrowed them down."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, fields, replace
from functools import cached_property
from itertools import islice
from math import ceil
from typing import Self

from gatepost.core.client.queued import claimant
from gatepost.core.model import identity, limits
from gatepost.core.model.request import Request, kind_of
from gatepost.core.model.urgency import urgency
from gatepost.server.access import Access
from gatepost.server.cache import place
from gatepost.server.pages.search import Search
from gatepost.server.pages.selection import why_not_selectable

PAGE = 25
NEAR = 500
"""How far a long inbox is read to find the open request's neighbours. Past that, its first page is beside it."""


@dataclass(frozen=True)
class Filters:
    q: str = ""
    show: str = ""
    kind: str = ""
    risk: str = ""
    graph: str = ""

    @classmethod
    def of(cls, query: Mapping[str, str]) -> Self:
        return cls(**{each.name: query.get(each.name, "").strip()[:200] for each in fields(cls)})

    @cached_property
    def query(self) -> dict[str, str]:
        return {key: value for key, value in asdict(self).items() if value}

    def keep(self, requests: list[Request], name: str | None) -> list[Request]:
        search = Search(self.q)
        return [
            each
            for each in requests
            if (self.show != "claimed" or identity.same(claimant(each), name))
            and (not each.claimed_by or self.show in ("all", "claimed") or not _is_held(each, name))
            and (not self.kind or self.kind == kind_of(each).name)
            and (not self.risk or self.risk == each.risk)
            and (not self.graph or self.graph == each.graph)
            and (not self.q or search.matches(each))
        ]


@dataclass(frozen=True)
class Queue:
    """`listed` is all that the caller could be shown, and `matching` what the filters leave of it.

    With `more`, the inbox is long, and they are only its most urgent part.
    `above` and `below` are the matching requests on either side of the open one, which may itself have left.
    `may_select` says whether the caller can approve a request along with others.
    """

    filters: Filters
    listed: list[Request]
    matching: list[Request]
    page: int
    above: list[Request]
    below: list[Request]
    may_select: Callable[[Request], bool]
    more: bool = False

    @property
    def pages(self) -> int:
        return max(1, ceil(len(self.matching) / PAGE))

    @property
    def entries(self) -> list[Request]:
        return self.matching[(self.page - 1) * PAGE : self.page * PAGE]

    @cached_property
    def graphs(self) -> list[str]:
        return sorted({each.graph for each in self.listed} | {self.filters.graph} - {""})

    def how_many(self, selectable: list[Request], more: bool = False) -> str:
        if more or len(selectable) > limits.BATCH:
            return f"the first {min(len(selectable), limits.BATCH)}"
        return f"all {len(selectable)}"

    @property
    def selectable(self) -> list[Request]:
        """Of those matching. It stops one past the most that can be approved at once."""
        return self._selectable(self.matching)

    def proposal_of(self, request: Request) -> list[Request]:
        """The selectable requests that its node opened in its run, whatever the filters. It stops likewise."""
        return self._selectable(e for e in self.listed if e.run_id == request.run_id and e.node == request.node)

    def _selectable(self, requests: Iterable[Request]) -> list[Request]:
        return list(islice(filter(self.may_select, requests), limits.BATCH + 1))

    def at_first_entry(self) -> Self:
        """With the page's first request as the open one."""
        index = (self.page - 1) * PAGE
        return replace(self, above=self.matching[:index], below=self.matching[index + 1 :])


async def read_queue(access: Access, filters: Filters, page: int = 0, around: Request | None = None) -> Queue:
    """With no `page`, it is the one on which `around` is, or would be."""
    name, shown = access.caller.name, max((page + 1) * PAGE, limits.BATCH + 1)

    def enough(listed: list[Request]) -> bool:
        matching = filters.keep(listed, name)
        if around is None or len(listed) >= NEAR:
            return len(matching) >= shown
        return len(matching) >= shown and urgency(around) < urgency(matching[-PAGE])

    listed, end = await access.inbox(enough, everything=filters.show in ("all", "claimed"), graph=filters.graph or None)
    matching, more = filters.keep(listed, name), end is not None
    if around is not None and more and (not matching or urgency(around) > urgency(matching[-1])):
        around = None  # its neighbours were not read
    above, below = ([], matching) if around is None else await access.split(matching, place(around))
    page = max(1, min(page or len(above) // PAGE + 1, ceil(len(matching) / PAGE)))
    return Queue(filters, listed, matching, page, above, below, lambda each: not why_not_selectable(each, access), more)


async def next_to_review(access: Access, filters: Filters, decided: Request) -> Request | None:
    """The first below it that waits for the caller, or else the first of all."""
    queue = await read_queue(access, filters, around=decided)
    others = (each for each in [*queue.below, *queue.above] if each.id != decided.id)
    return next((each for each in others if access.awaited_by(each) and not _is_held(each, access.caller.name)), None)


def _is_held(request: Request, name: str | None) -> bool:
    """Whether someone else's claim keeps this person from approving it."""
    holder = claimant(request)
    return holder is not None and not identity.same(holder, name)
