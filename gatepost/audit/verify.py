"""Checks a JSON Lines export, one line at a time."""

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from gatepost.audit.chain import BODY, FORMAT, RELEASE, VERSION, seal, signed_text
from gatepost.audit.signatures import SignatureCheck, SignatureReport
from gatepost.core.model.errors import Invalid, clip
from gatepost.core.model.serialization import Json, Record
from gatepost.core.model.trust import TrustedKeys

LINE_LENGTH = 32_000_000
Fault = Literal["changed", "reformatted", "dropped", "moved", "added", "cut_off", "signature", "decision"]
Check = Callable[[bytes, str], bool]


class Verdict(Record):
    """`record` is the number of the first one at fault. `missing` counts the `trail.missing` events.

    `signature` is the export's own. `signed` counts the decisions that have one, which `decisions` reports on.
    """

    ok: bool
    message: str
    fault: Fault | None = None
    record: int | None = None
    events: int = 0
    missing: int = 0
    signature: Literal["none", "unchecked", "valid"] | None = None
    hash: str | None = None
    header: dict[str, Json] | None = None
    signed: int = 0
    decisions: SignatureReport | None = None


class Link(Record):
    """A line whose own hash is right."""

    hash: str
    n: int
    prev: str
    header: dict[str, Json] | None = None
    event: dict[str, Json] | None = None
    end: dict[str, str | None] | None = None

    def __str__(self) -> str:
        if event := self.event:
            return f"record {self.n} (event {event.get('seq')} of run {event.get('run_id')}, {event.get('kind')})"
        return f"record {self.n} (the {'end' if self.end else 'header'})"


class Broken(Exception):
    def __init__(self, fault: Fault, record: int, message: str) -> None:
        self.verdict = Verdict(ok=False, fault=fault, record=record, message=clip(message, 1000))


@dataclass(frozen=True)
class Trust:
    """Unless they are `required`, the keys are not held against an export of 0.1.0, which can hold no signature."""

    keys: TrustedKeys
    required: bool = True

    def check_of(self, header: dict[str, Json]) -> SignatureCheck | None:
        return SignatureCheck(self.keys, header) if self.required or RELEASE in header else None


def verify_file(path: Path, check: Check | None = None, trust: Trust | None = None) -> Verdict:
    """A byte order mark, other line ends, blank lines and spaces around a line change nothing."""
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            return verify(iter(partial(file.readline, LINE_LENGTH), ""), check, trust)
    except OSError as error:
        raise Invalid(f"Cannot read {path}: {error.strerror}.") from None


def verify(lines: Iterable[str], check: Check | None = None, trust: Trust | None = None) -> Verdict:
    """With `check`, the export must bear a signature that passes it, and with `trust`, so must each decision.

    What is no export at all is `Invalid`.
    """
    counts, decisions = Counter[str](), None
    try:
        for link in _links(filter(None, map(str.strip, lines))):
            if link.n == 1:
                header = link.header or {}
                decisions = trust.check_of(header) if trust else None
            if (event := link.event) is not None:
                gap, signed = event.get("kind") == "trail.missing", bool(event.get("signature"))
                counts.update(events=1, missing=int(gap), signed=int(signed))
                if decisions:
                    decisions.add(link.n, str(link), event)
        signature = _signature(link, check)
    except Broken as broken:
        return broken.verdict
    message = f"The chain of {counts['events']} events is intact."
    intact = Verdict(ok=True, message=message, signature=signature, hash=link.hash, header=header)
    return _with_decisions(intact.model_copy(update=counts), decisions.report() if decisions else None)


def _with_decisions(intact: Verdict, report: SignatureReport | None) -> Verdict:
    if report is None or not report.failed:
        return intact.model_copy(update={"decisions": report})
    message = f"{intact.message[:-1]}, but {report.failed} record(s) are not as a trusted key signed them."
    fault = {"ok": False, "fault": "decision", "record": report.findings[0].record, "message": message}
    return intact.model_copy(update={"decisions": report, **fault})


def _links(lines: Iterator[str]) -> Iterator[Link]:
    last: Link | None = None
    for number, line in enumerate(lines, 1):
        if last and last.end:
            raise Broken("added", number, f"There is more after {last}. Each export needs a file of its own.")
        if (link := _read(line)) is None:
            raise _unreadable(line, number, last, lines)
        if link.n != number:
            raise _misplaced(link, number, last, lines)
        if link.prev != (last.hash if last else ""):
            text = f"Either {last} or {link} was changed and given a new hash: they do not link."
            raise Broken("changed", max(number - 1, 1), text)
        if last is None:
            _require_known(link.header or {})
        yield (last := link)
    if last is None:
        raise Invalid("The file is empty, so it is no export.")
    if not last.end:
        raise Broken("cut_off", last.n + 1, f"The file is cut off: all that came after {last} is gone.")


def _read(line: str) -> Link | None:
    if line[:BODY] == f'{{"hash":"{hashlib.sha256(line[BODY:].encode()).hexdigest()}",':
        with suppress(ValueError):
            return Link.model_validate_json(line)
    return None


def _require_known(header: dict[str, Json]) -> None:
    if (header.get("format"), header.get("version")) != (FORMAT, VERSION):
        raise Invalid(f"This gatepost reads {FORMAT} version {VERSION}, and the file is not that. Upgrade gatepost.")


def _unreadable(line: str, number: int, last: Link | None, rest: Iterator[str]) -> Broken:
    which = f"Record {number}" + (f", which follows {last}," if last else "")
    fields = _fields(line)
    if fields and fields["hash"] == seal({key: value for key, value in fields.items() if key != "hash"})[0]:
        text = f"{which} was re-formatted, as by a JSON tool. Hashes are of the bytes: verify the file as exported."
        return Broken("reformatted", number, text)
    following = next(rest, "")
    if (next_link := _read(following)) and next_link.n == number:
        return Broken("added", number, f"A line that is no record was added before {next_link}.")
    if last is None and not next_link and FORMAT not in line:
        raise Invalid(
            "The file is not a JSON Lines export as gatepost writes it. A CSV export cannot be verified. "
            "If it was saved as UTF-16 or spread over more lines, verify the file as exported, or save it as UTF-8."
        )
    if not following and "}}" not in line[-4:]:
        return Broken("cut_off", number, f"{which} is cut off, and the file ends there.")
    laid_out = not fields or (next(iter(fields)) == "hash" and json.dumps(fields, separators=(",", ":")) == line)
    hint = "" if laid_out else " It has been through a JSON tool, which may be all: verify the file as exported."
    return Broken("changed", number, f"{which} was changed: it does not match its hash.{hint}")


def _fields(line: str) -> dict[str, Json] | None:
    with suppress(ValueError, RecursionError):
        if isinstance(fields := json.loads(line), dict) and "hash" in fields:
            return fields
    return None


def _misplaced(link: Link, number: int, last: Link | None, rest: Iterator[str]) -> Broken:
    if link.n < number:
        return Broken("added", number, f"A copy of {link} was added after {last}.")
    for at, line in enumerate(rest, number + 1):
        if (found := _read(line)) and found.n == number:
            return Broken("moved", number, f"Records were moved: {found} is in place {at}, and {link} in its place.")
    gone = f"Record {number} was" if link.n == number + 1 else f"Records {number} to {link.n - 1} were"
    return Broken("dropped", number, f"{gone} dropped, before {link}.")


def _signature(end: Link, check: Check | None) -> Literal["none", "unchecked", "valid"]:
    signature = (end.end or {}).get("signature")
    # The signature covers every line but its own, so that line may hold nothing else.
    if seal({"n": end.n, "prev": end.prev, "end": {"signature": signature}})[0] != end.hash:
        raise Broken("changed", end.n, f"The last line, {end}, was changed: it holds more than a signature.")
    if check is None:
        return "unchecked" if signature else "none"
    if not signature:
        raise Broken("signature", end.n, "The export is not signed, or its signature was removed.")
    if not check(signed_text(end.prev), signature):
        text = "The signature is not this key's: the export was rewritten, or signed with another key."
        raise Broken("signature", end.n, text)
    return "valid"
