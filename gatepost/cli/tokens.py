"""The commands that make, list and revoke API tokens."""

from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Annotated

import typer

from gatepost.cli.command import AsJson
from gatepost.cli.output import due, print_json, print_table, say
from gatepost.cli.times import zoned

if TYPE_CHECKING:
    from gatepost.server.tokens import Token


def token(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The person or program, as the audit will name them.")],
    scopes: Annotated[
        list[str] | None,
        typer.Option("--scope", metavar="SCOPE", help="start, a2a, send, review, audit or delegate. Repeatable."),
    ] = None,
    groups: Annotated[list[str] | None, typer.Option("--group", metavar="GROUP", help="Repeat for more.")] = None,
    expires: Annotated[
        str | None, typer.Option(metavar="WHEN", help="A duration, a last day or a time, as in 90d or 2031-03-31.")
    ] = None,
    acts_for: Annotated[
        list[str] | None,
        typer.Option("--for", metavar="WHO", help="With delegate: act only for this name or group:NAME. Repeatable."),
    ] = None,
    revoke: Annotated[
        bool, typer.Option("--revoke", help="Revoke all of NAME's tokens, or the one of that id.")
    ] = False,
    show: Annotated[bool, typer.Option("--print", help="Print the settings, and leave .env alone.")] = False,
) -> None:
    """Make an API token, or revoke one. Its hash goes into .env, and the token itself is shown once."""
    from gatepost.core.model.errors import Invalid
    from gatepost.server.tokens import new_token

    if revoke:
        if scopes or groups or acts_for or expires is not None:
            raise Invalid("--revoke ends a whole token, and takes no --scope, --group, --expires or --for.")
        return _revoke(name, show=show)
    if not scopes:
        raise Invalid("Say what the token may do, as in --scope review.")
    end, limit = None if expires is None else read_expiry(expires), _words(acts_for) if acts_for else None
    _add(*new_token(name, _words(scopes), _words(groups or []), expires=end, acts_for=limit), show=show)
    if end is not None:
        say(f"It expires at {zoned(end)}, {due(end)}.", err=True)
    return None


def tokens(as_json: AsJson = False) -> None:
    """List the API tokens in GATEPOST_TOKENS, with their ids and limits."""
    from gatepost.server.token_file import listed

    if as_json:
        fields = {"name", "groups", "expires", "acts_for"}
        return print_json([{"id": t.id, "scopes": sorted(t.scopes), **t.model_dump(include=fields)} for t in listed()])
    return print_table(["ID", "NAME", "SCOPES", "GROUPS", "EXPIRES", "FOR"], map(_row, listed()))


def read_expiry(text: str) -> datetime:
    """A day counts whole, and is in UTC unless it has a zone, as in `audit --to`."""
    from gatepost.audit.dates import read_span
    from gatepost.core.model.errors import Invalid
    from gatepost.core.model.times import duration_or_time

    now = datetime.now(UTC)
    try:
        found = duration_or_time(text)
    except Invalid as error:
        try:
            found = read_span(None, text).until or now
        except Invalid:
            raise Invalid(f"--expires takes a duration or a date. {error}") from None
    end = (now + found if isinstance(found, timedelta) else found).replace(microsecond=0)
    if end <= now:
        raise Invalid(f"The token would expire at {zoned(end)}, which has passed.")
    return end


def _add(secret: str, entry: str, *, show: bool) -> None:
    from gatepost.server.token_file import save, with_entry

    settings = with_entry(entry)
    if show:
        say(f"The token, which is shown only now: {secret}", err=True)
        _print_settings(settings)
    else:
        save(settings)
        say(secret)
        advice = "Restart the server" + (", unless it reads that file." if len(settings) == 1 else ".")
        say(f"That token is shown only now. Saved {' and '.join(settings)} in .env. {advice}", err=True)


def _revoke(which: str, *, show: bool) -> None:
    from gatepost.server.token_file import save, without

    gone, settings = without(which)
    named = ", ".join(f"{each.id} ({each.name})" for each in gone)
    if show:
        _print_settings(settings)
        say(f"That leaves out {named}. Nothing is revoked until every server is restarted with it.", err=True)
    else:
        save(settings)
        say(f"Revoked {named} in .env, and so on each running server that reads this file.", err=True)
        say("Any other server, as in a container, accepts it until it is restarted with the new setting.", err=True)


def _print_settings(settings: dict[str, str]) -> None:
    # The first line is empty, in case the file that this is appended to does not end in a line break.
    for line in ["", *(f'{key}="{value}"' for key, value in settings.items())]:
        say(line)


def _row(token: "Token") -> list[object]:
    expires = "never" if token.expires is None else f"{zoned(token.expires)} ({due(token.expires)})"
    acts_for = token.acts_for or (["anyone"] if "delegate" in token.scopes else [])
    return [
        token.id,
        token.name,
        ", ".join(sorted(token.scopes)),
        ", ".join(token.groups),
        expires,
        ", ".join(acts_for),
    ]


def _words(options: list[str]) -> list[str]:
    return [word.strip() for option in options for word in option.split(",") if word.strip()]
