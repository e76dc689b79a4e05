"""What every form that decides something passes: it counts only for the person who opened it, and is never lost."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Self

from fastapi import Request as Http
from starlette.responses import Response

from gatepost.core.model import identity
from gatepost.core.model.errors import TimedOut, Unavailable
from gatepost.core.model.request import Request
from gatepost.core.model.signing import call_digest
from gatepost.server.access import Access
from gatepost.server.dependencies import access_of
from gatepost.server.pages import notices
from gatepost.server.pages.draft import Notice
from gatepost.server.pages.person import named_caller
from gatepost.server.pages.rendering import render
from gatepost.server.problems import STATUSES, Denied
from gatepost.server.refusals import note_refusal

MOST_FIELDS = 10_000


def was_shown(request: Request, revision: str, call: str) -> bool:
    """Whether a form with these fields was drawn for the request as it is now. A server that signs fills `call`."""
    return revision == str(request.revision) and (not call or call == call_digest(request))


@dataclass(frozen=True)
class Posting:
    """A form as the browser sent it. If it does not get through, a link with `back_label` leads to `back`."""

    http: Http
    sent: list[tuple[str, str]]
    back: str
    back_label: str

    @classmethod
    async def read(cls, http: Http, back: str, back_label: str = "Open the request") -> Self:
        form = await http.form(max_fields=MOST_FIELDS)
        return cls(http, [(name, text) for name, text in form.multi_items() if isinstance(text, str)], back, back_label)

    def texts(self, name: str) -> list[str]:
        return [text.replace("\r\n", "\n") for key, text in self.sent if key == name]

    def text(self, name: str) -> str:
        return next(iter(self.texts(name)), "")

    async def handled_by(self, handle: Callable[[Access, Self], Awaitable[Response]]) -> Response:
        try:
            access = named_caller(await access_of(self.http))
        except Denied as denied:
            if STATUSES[denied.code] != 401 or "text/html" not in self.http.headers.get("accept", ""):
                raise
            note_refusal(self.http, denied.code)
            return self.retry_page(403, notices.SIGNED_OUT, signed_out=True)
        for named in self.texts("person"):
            if not identity.same(named, access.caller.name):
                note_refusal(self.http, "other_person")
                return self.retry_page(409, notices.other_person(named, access.caller.name))
        try:
            return await handle(access, self)
        except (Unavailable, TimedOut) as error:
            return self.retry_page(503, notices.UNSURE, cause=str(error))

    def retry_page(self, status: int, notice: Notice, **context: object) -> Response:
        """Says why the form has not counted. It holds the form, and can send it again."""
        way_back = {"here": self.back, "here_label": self.back_label}
        return render(self.http, "problem.html", status, notice=notice, again=self.sent, **way_back, **context)
