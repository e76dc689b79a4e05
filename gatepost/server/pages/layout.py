"""Places a directed graph in rows, top to bottom, so that no arrow crosses a box.

Boxes take the even rows. An arrow has a place of its own in each row that it passes, and its label sits on the first.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from itertools import pairwise
from statistics import fmean

BOX_HEIGHT = 38
ROW_HEIGHT = 46
GAP = 22
MARGIN = 14
LOOP = 30
# The drawing is set in a fixed-width font, so a text's width follows from its length.
BOX_LETTER = 7.9
LABEL_LETTER = 6.7


@dataclass(frozen=True)
class Link:
    source: str
    target: str
    label: str = ""


@dataclass(eq=False)
class Place:
    """`x` and `y` are its middle. `room` is what it needs in its row."""

    row: int
    width: float
    room: float
    x: float = 0
    height: int = BOX_HEIGHT
    above: list["Place"] = field(default_factory=list)
    below: list["Place"] = field(default_factory=list)

    @property
    def y(self) -> float:
        return MARGIN + BOX_HEIGHT / 2 + self.row * ROW_HEIGHT


@dataclass(frozen=True)
class Arrow:
    link: Link
    path: str
    label_at: Place


@dataclass(frozen=True)
class Layout:
    width: int
    height: int
    boxes: dict[str, Place]
    arrows: list[Arrow]


def lay_out(captions: dict[str, str], links: Sequence[Link]) -> Layout:
    """`captions` has the text of each box, by name, with the entry first."""
    back = _loops(captions, links)
    ends = {
        link: (link.target, link.source) if link in back else (link.source, link.target)
        for link in links
        if link.source != link.target
    }
    rows = _rows(captions, ends.values())
    loops = {link.source: link for link in links if link not in ends}
    boxes = {name: _box(rows[name], caption, loops.get(name)) for name, caption in captions.items()}
    routes = {link: _route(boxes[top], boxes[bottom], link.label) for link, (top, bottom) in ends.items()}
    places = [*boxes.values(), *(place for route in routes.values() for place in route[1:-1])]
    _spread(places)
    arrows = [
        Arrow(link, _path(route, upwards=link in back, labelled=bool(link.label)), route[1])
        for link, route in routes.items()
    ]
    arrows += [_loop(link, boxes[name]) for name, link in loops.items()]
    width = max(place.x + place.room / 2 for place in places) + MARGIN
    return Layout(round(width), round(max(place.y for place in places) + BOX_HEIGHT / 2 + MARGIN), boxes, arrows)


def _loops(names: Iterable[str], links: Sequence[Link]) -> set[Link]:
    """The links that lead back to a box on the way from the entry."""
    leaving = defaultdict(list)
    for link in links:
        leaving[link.source].append(link)
    back, seen = set(), set()
    for start in names:
        way = {} if start in seen else {start: iter(leaving[start])}
        seen.add(start)
        while way:
            following = next(way[next(reversed(way))], None)
            if following is None:
                way.popitem()
            elif following.target in way:
                back.add(following)
            elif following.target not in seen:
                seen.add(following.target)
                way[following.target] = iter(leaving[following.target])
    return back


def _rows(names: Iterable[str], ends: Iterable[tuple[str, str]]) -> dict[str, int]:
    above: dict[str, list[str]] = {name: [] for name in names}
    for top, bottom in ends:
        above[bottom].append(top)
    rows: dict[str, int] = {}
    for name in TopologicalSorter(above).static_order():
        rows[name] = max((rows[top] + 2 for top in above[name]), default=0)
    return rows


def _box(row: int, caption: str, loop: Link | None) -> Place:
    width = max(92, len(caption) * BOX_LETTER + 32)
    return Place(row, width, width + (2 * (LOOP + len(loop.label) * LABEL_LETTER + 8) if loop else 0))


def _route(top: Place, bottom: Place, label: str) -> list[Place]:
    widths = [len(label) * LABEL_LETTER + 8] + [8.0] * (bottom.row - top.row - 2)
    route = [top, *(Place(row, width, width) for row, width in enumerate(widths, top.row + 1)), bottom]
    for upper, lower in pairwise(route):
        upper.below.append(lower)
        lower.above.append(upper)
    return route


def _spread(places: list[Place]) -> None:
    """Move each place towards its neighbours in the next row, sweeping down and up by turns."""
    rows = defaultdict(list)
    for place in places:
        rows[place.row].append(place)
    for down in (True, False, True, False, True):
        for number in sorted(rows, reverse=not down):
            neighbours = {place: (place.above if down else place.below) or [place] for place in rows[number]}
            _pack({place: fmean(each.x for each in near) for place, near in neighbours.items()})
    left = min(place.x - place.room / 2 for place in places)
    for place in places:
        place.x = round(place.x - left + MARGIN, 1)


def _pack(wanted: dict[Place, float]) -> None:
    edge = float("-inf")
    for place in sorted(wanted, key=wanted.__getitem__):
        place.x = max(wanted[place], edge + GAP + place.room / 2)
        edge = place.x + place.room / 2
    drift = fmean(place.x - x for place, x in wanted.items())
    for place in wanted:
        place.x -= drift


def _path(route: list[Place], *, upwards: bool, labelled: bool) -> str:
    # Between neighbouring rows there is nothing to go around, unless it is the arrow's own label.
    route = route if labelled or upwards or len(route) > 3 else [route[0], route[-1]]
    points = [(_port(route[0], route[1]), route[0].y + BOX_HEIGHT / 2)]
    for place in route[1:-1]:
        half = BOX_HEIGHT / 2 if place.row % 2 == 0 else 2
        points += [(place.x, place.y - half), (place.x, place.y + half)]
    points.append((_port(route[-1], route[-2]), route[-1].y - BOX_HEIGHT / 2))
    points = points[::-1] if upwards else points
    # The last stretch is straight, so that the head points at its box.
    (x, y), tip = points[-1], -7 if upwards else 7
    points[-1:] = [(x, y - tip), (x, y)]
    curves = (
        f"C{x1:.1f} {(y1 + y2) / 2:.1f} {x2:.1f} {(y1 + y2) / 2:.1f} {x2:.1f} {y2:.1f}"
        for (x1, y1), (x2, y2) in pairwise(points)
    )
    return f"M{points[0][0]:.1f} {points[0][1]:.1f}{''.join(curves)}"


def _port(box: Place, towards: Place) -> float:
    reach = box.width / 2 - 12
    return box.x + max(-reach, min(reach, (towards.x - box.x) * 0.35))


def _loop(link: Link, box: Place) -> Arrow:
    side, width = box.x + box.width / 2, len(link.label) * LABEL_LETTER + 8
    path = f"M{side:.1f} {box.y - 9}c{LOOP + 6} -10 {LOOP + 6} 24 0 18"
    return Arrow(link, path, Place(box.row, width, width, side + LOOP + width / 2))
