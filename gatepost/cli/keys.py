"""`gatepost keygen`, and what `gatepost check` says of the keys."""

import json
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gatepost.cli.output import say
from gatepost.cli.times import zoned

if TYPE_CHECKING:
    from gatepost.core.model.trust import TrustedKey


def keygen(file: Annotated[Path, typer.Argument(metavar="FILE", help="Where the private key goes.")]) -> None:
    """Make a key for signing decisions: FILE, and its public half FILE.pub."""
    from gatepost.keys import make_key

    public = make_key(file)
    id, name = (json.dumps(text, ensure_ascii=False) for text in (file.stem, public.name))
    say(f"Wrote {file} and {public}. Keep the first secret, from agents and workers too.", err=True)
    say(f"1. Where decisions are sent, set GATEPOST_SIGNING_KEY={file}", err=True)
    say(f"2. On every worker, set GATEPOST_TRUSTED_KEYS to a file beside {public.name} that has:", err=True)
    for line in ["", "[[keys]]", f"id = {id}", f"file = {name}", 'speaks_for = ["*"]  # or: ["ana", "group:finance"]']:
        say(line)


def key_findings() -> dict[str, object]:
    """For the report of `check`. These are this process's settings, which a running worker may not share."""
    from gatepost.keys import signing_key_of, trusted_keys_of

    trusted, mine = trusted_keys_of(), signing_key_of(None)
    if trusted is None:
        return {}
    findings: dict[str, object] = {"trusted_keys": [_described(each) for each in trusted.keys]}
    usable = [each for each in trusted.keys if each.retired is None or each.retired > datetime.now(UTC)]
    if not usable:
        problem = "Every trusted key is retired, so no decision would count."
    elif mine and mine.key.thumbprint() not in [each.key.thumbprint() for each in usable]:
        problem = "The key in GATEPOST_SIGNING_KEY is not trusted, or is retired, so what it signs would not count."
    else:
        return findings
    return findings | {"ok": False, "key_problem": problem}


def _described(key: "TrustedKey") -> str:
    return f"{key.id}, for {', '.join(key.speaks_for)}" + (f", until {zoned(key.retired)}" if key.retired else "")
