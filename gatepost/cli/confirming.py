"""A vote is for a later revision than the first only if a person has had it on the screen."""

import sys
from collections.abc import Sequence

import typer

from gatepost import Client, Invalid, Request
from gatepost.cli.asking import ask
from gatepost.cli.command import Exit
from gatepost.cli.output import say
from gatepost.cli.views import print_request
from gatepost.core.client.delegate import DelegateClient
from gatepost.core.model.request import needs_name
from gatepost.core.model.signing import call_digest
from gatepost.core.worker.replies import read_verdict


def can_ask(as_json: bool) -> bool:
    return not as_json and sys.stdin.isatty() and sys.stdout.isatty()


async def shown_request(
    client: Client, request_id: str, by: str | None, question: str, as_json: bool
) -> Request | None:
    """The request as the person confirmed it, or None if there is nobody to ask."""
    if not can_ask(as_json):
        return None
    request = await client.request(request_id)
    if request.status.open:  # if not, the run says who settled it, and how
        await confirm([request], by, question)
    return request


def revision_of(shown: Request | None, given: int | None) -> int:
    """That of the request that was shown, or else the one given, by default 1."""
    return (given or 1) if shown is None else shown.revision


async def vote(
    client: Client, request_id: str, shown: Request | None, revision: int | None, by: str | None, **fields: object
) -> Request:
    """For the call that was `shown`, if one was, whatever the run has by now."""
    fields |= {"revision": revision_of(shown, revision)}
    seen = None if shown is None else call_digest(shown)
    return await DelegateClient(client).signal_request(request_id.strip(), fields, by=by, seen=seen)


async def confirm(requests: Sequence[Request], by: str | None, question: str) -> None:
    """Show the requests, and end the command unless the person says yes."""
    if by is None and any(map(needs_name, requests)):
        raise Invalid("This request needs to know who you are. Add --by NAME.")
    for request in requests:
        print_request(request)
        say()
    if read_verdict(await ask(f"{question} [y/N] ") or "") != "approve":
        say("Nothing was sent.", err=True)
        raise typer.Exit(Exit.FAILED)
