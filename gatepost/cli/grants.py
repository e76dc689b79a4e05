"""The commands for standing approvals."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from gatepost.cli.command import AsJson
from gatepost.cli.options import Groups, SignalId
from gatepost.cli.output import clock, due, print_fields, print_json, print_table, say
from gatepost.cli.review import Author

if TYPE_CHECKING:
    from gatepost.core.model.grant import Grant


async def grant(
    action: Annotated[str, typer.Argument(metavar="ACTION", help="The action whose calls it approves.")],
    lease: Annotated[str, typer.Option(metavar="DURATION", help="How long it lasts, as in 1h.")],
    by: Author,
    groups: Groups = None,
    where: Annotated[str | None, typer.Option(metavar="CEL", help="Which calls, as in 'params.amount <= 50'.")] = None,
    uses: Annotated[int | None, typer.Option(min=1, metavar="N", help="The most calls.")] = None,
    budget: Annotated[
        list[str] | None, typer.Option(metavar="NAME=TOTAL", help="The most in all of a parameter. May be repeated.")
    ] = None,
    comment: Annotated[str | None, typer.Option(metavar="TEXT", help="Why. It goes into the audit trail.")] = None,
    id: SignalId = None,
    as_json: AsJson = False,
) -> None:
    """Approve ahead the calls of an action, within bounds."""
    from gatepost import Client

    totals = _read_budget(budget or ())
    client = await Client.connect()
    made = await client.grant(
        action, lease=lease, by=by, groups=groups or (), where=where, uses=uses, budget=totals, comment=comment, id=id
    )
    (print_json if as_json else _print_grant)(made)


async def grants(
    action: Annotated[str | None, typer.Option(metavar="NAME", help="Only those of this action.")] = None,
    ended: Annotated[bool, typer.Option("--ended", help="Also those that are used up, revoked or expired.")] = False,
    as_json: AsJson = False,
) -> None:
    """List active standing approvals, with what is left of each. It needs no worker.

    `gatepost audit GRANT` prints the trail of one.
    """
    from gatepost import Client

    found = [each async for each in (await Client.connect()).grants(action=action, ended=ended)]
    (print_json if as_json else _print_grants)(found)


async def revoke(
    grant_id: Annotated[str, typer.Argument(metavar="GRANT", help="The grant's id, as `gatepost grants` lists it.")],
    by: Author,
    groups: Groups = None,
    as_json: AsJson = False,
) -> None:
    """End a standing approval. Once this has returned, nothing starts under it."""
    from gatepost import Client

    ended = await (await Client.connect()).revoke(grant_id, by=by, groups=groups or ())
    (print_json if as_json else _print_grant)(ended)


def _read_budget(entries: Sequence[str]) -> dict[str, str]:
    from gatepost.core.model.errors import Invalid, clip

    totals: dict[str, str] = {}
    for entry in entries:
        name, _, total = (part.strip() for part in entry.rpartition("="))
        if not (name and total):
            raise Invalid(f"--budget takes a parameter and its total, as in amount=500, not {clip(entry, 80)!r}.")
        if name in totals:
            raise Invalid(f"--budget names {clip(name, 80)!r} twice.")
        totals[name] = total
    return totals


def _print_grant(grant: "Grant") -> None:
    fields = [("grant", grant.id), ("status", grant.status), ("by", grant.by), ("where", grant.where or "every call")]
    ending = [("until", clock(grant.until)), ("revoked by", grant.revoked_by), ("comment", grant.comment)]
    print_fields([*fields, ("used", grant.used), ("left", _left(grant)), *ending])


def _print_grants(found: Sequence["Grant"]) -> None:
    rows = [
        (
            each.id,
            each.by,
            due(each.until) if each.status == "active" else each.status,
            each.used,
            _left(each),
            each.where or "every call",
        )
        for each in found
    ]
    if rows:
        print_table(["GRANT", "BY", "ENDS", "USED", "LEFT", "WHERE"], rows)
    else:
        say("No standing approvals were found.")


def _left(grant: "Grant") -> str:
    bounds = [f"{grant.uses_left} of {grant.uses} uses"] if grant.uses else []
    bounds += [f"{name} {left:f} of {grant.budget[name]:f}" for name, left in grant.budget_left.items()]
    return ", ".join(bounds) or "no bound"
