"""`gatepost approve` with several requests: a vote and a line of result for each."""

from collections.abc import Mapping, Sequence
from functools import partial

import typer

from gatepost import Client, GatepostError, Request
from gatepost.cli.command import error_json, exit_code
from gatepost.cli.confirming import can_ask, confirm, vote
from gatepost.cli.output import print_json, say, visible
from gatepost.cli.times import zoned
from gatepost.core.client.batch import each_of
from gatepost.core.model.request import progress
from gatepost.core.model.serialization import digest

Results = dict[str, Request | GatepostError]


async def approve_many(
    client: Client,
    given: Sequence[str],
    by: str | None,
    groups: Sequence[str],
    comment: str | None,
    revision: int | None,
    id: str | None,
    *,
    as_json: bool,
) -> None:
    """It exits with the code of the first that failed."""
    ids = list(dict.fromkeys(each.strip() for each in given))
    seen: Mapping[str, Request | None]
    if revision is None and can_ask(as_json):
        results = await _confirmed(client, ids, by)
        seen = {key: each for key, each in results.items() if isinstance(each, Request)}
    else:
        results, seen = {}, dict.fromkeys(ids)
    approve = partial(
        vote, client, revision=revision, by=by, decision="approve", groups=groups or None, comment=comment
    )
    sent = await each_of([partial(approve, key, seen[key], id=_signal_id(id, key)) for key in seen])
    results |= zip(seen, sent, strict=True)
    _print(results, as_json)
    if failed := [each for each in results.values() if isinstance(each, GatepostError)]:
        raise typer.Exit(exit_code(failed[0]))


async def _confirmed(client: Client, ids: list[str], by: str | None) -> Results:
    """Each request as the person saw it, or why it could not be read."""
    read = await each_of([partial(client.request, each) for each in ids])
    if waiting := [each for each in read if isinstance(each, Request) and each.status.open]:
        await confirm(waiting, by, f"Approve these {len(waiting)}?" if len(waiting) > 1 else "Approve this?")
    return dict(zip(ids, read, strict=True))


def _signal_id(id: str | None, request_id: str) -> str | None:
    """The requests of one run cannot share an id: the second vote would be taken for the first, sent again."""
    return None if id is None else digest(id.encode(errors="replace"), request_id.encode(errors="replace"))


def _print(results: Results, as_json: bool) -> None:
    if as_json:
        print_json(
            [each if isinstance(each, Request) else {"id": id} | error_json(each) for id, each in results.items()]
        )
        return
    for id, each in results.items():
        say(visible(f"{id}  {_outcome(each)}"))


def _outcome(result: Request | GatepostError) -> str:
    if isinstance(result, GatepostError):
        return f"{result.code}: {result}"
    outcome = f"counted: {progress(result)}" if result.status.open else result.status
    return f"{outcome}, not before {zoned(result.not_before)}" if result.not_before else outcome
