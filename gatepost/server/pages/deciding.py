"""What each button of a request's form does."""

from dataclasses import replace
from functools import partial

from gatepost.core.graph.app import Deployment
from gatepost.core.model.errors import Invalid
from gatepost.core.model.receipt import Code, Refusal, Refused
from gatepost.core.model.request import Request, kind_of, may_not_approve, stage_policy
from gatepost.core.model.serialization import Json, parse
from gatepost.server.access import Access
from gatepost.server.pages.difference import difference, edit_of
from gatepost.server.pages.draft import Draft, Notice, answer_form, edit_form, may_not_mean_approval
from gatepost.server.pages.edit_preview import params_after
from gatepost.server.pages.fields import Field, Posted
from gatepost.server.pages.notices import MISTYPED, stale, unsigned
from gatepost.server.pages.posting import was_shown
from gatepost.server.pages.wording import verdict
from gatepost.server.voting import Decision

_STALE = stale("That cast no vote. This is the request as it is now: look at it again.")
_UNCONFIRMED = Notice(
    "warn",
    "Nothing was sent",
    "That button approves, and your words may say something else. To approve with them as your comment, "
    "tick “Approve anyway” and press it again.",
)
_RESTORED = Notice(
    "info", "What you typed here earlier is back", "It is kept in this tab until you decide or sign out."
)
_COMMENTED = Notice("good", "Your comment was sent", "It decides nothing.")
_UNCHANGED = Notice("info", "You have changed nothing", "Change a value, or cancel and approve it as it is.")


class Submission:
    """One submission of a request's form. `posted` is the form as the browser sent it."""

    def __init__(self, access: Access, request: Request, posted: Posted, app: Deployment | None) -> None:
        self._access, self._request, self._posted, self._app = access, request, posted, app
        self.refusal_code: str | None = None
        self._button = self._text("do")
        if not self._text("id") or not self._text("revision").isdecimal() or len(self._text("revision")) > 9:
            raise Invalid("The form is not whole, so nothing was sent. Open the request again.")
        self._revision, self._call = int(self._text("revision")), self._text("call") or None
        self._draft = Draft(comment=self._text("comment"), typed=True, confirmed=bool(self._text("confirmed")))
        self._draft.to, self._draft.instead_of = self._text("to"), self._text("instead_of")
        self._sent: Notice | None = None
        if kind_of(request).takes_answer:
            self._draft.form = None if self._text("no_form") else answer_form(request, posted)
        elif self._text("step") in ("edit", "confirm"):
            self._draft.step, self._draft.form = "edit", edit_form(request, posted)

    async def decided(self) -> Request | None:
        """The request once a vote has counted; None if there is a draft to show. `Queued` and outages are raised."""
        try:
            return await self._act()
        except Refused as refused:
            self.refusal_code = refused.code
            self._refused(refused)
        except Invalid as error:
            self.refusal_code = error.code
            self._draft.notice = Notice("bad", MISTYPED.title, str(error))
        return None

    def shown_on(self, request: Request) -> Draft:
        """The draft, unless it was made for a request that has since changed. Then its form is only shown."""
        if self._sent:  # a comment or a hand-over counts whatever the revision
            current = request.status.open and self._was_shown(request)
            return replace(self._draft, notice=self._sent) if current else self._outdated(self._sent)
        if not request.status.open:
            late = Notice("warn", "Too late: this was already settled", f"{verdict(request)}.")
            return self._outdated(None if self._button == "restore" else late)
        return self._draft if self._was_shown(request) else self._outdated(_STALE)

    def _was_shown(self, request: Request) -> bool:
        return was_shown(request, str(self._revision), self._text("call"))

    def _outdated(self, notice: Notice | None) -> Draft:
        return replace(self._words_only(), unsent=self._draft.form, notice=notice)

    def _words_only(self) -> Draft:
        comment, to, instead_of = self._draft.comment, self._draft.to, self._draft.instead_of
        return Draft(comment=comment, to=to, instead_of=instead_of, typed=bool(comment or to or instead_of))

    async def _act(self) -> Request | None:
        if self._approves and not self._draft.confirmed and may_not_mean_approval(self._request, self._draft.comment):
            self._draft.notice = _UNCONFIRMED
            return None
        match self._button:
            case "approve" | "reject" as vote:
                return await self._decide(vote)
            case "send-edit":
                if not isinstance(edit := parse(self._text("edit"), "The edit"), dict | str):
                    raise Invalid("The edit is not whole, so nothing was sent.")
                return await self._decide("approve", edit)
            case "answer":
                return await self._answer()
            case "claim" | "release" as step:
                await self._access.decide(self._request.id, step, key=self._key)
                self._draft.typed = bool(self._words_only().typed or self._draft.form)
            case "comment":
                await self._send_comment()
            case "reassign":
                await self._hand_over()
            case "cancel":
                self._draft = self._words_only()
            case "restore":
                self._draft.notice = _RESTORED
            case "edit" if kind_of(self._request).takes_edit:
                self._draft.step, self._draft.form = "edit", edit_form(self._request)
            case "preview" if self._draft.form and self._draft.step == "edit":
                await self._preview(self._draft.form)
        return None

    async def _decide(self, decision: Decision, edit: Json = None) -> Request:
        return await self._access.decide(
            self._request.id,
            decision,
            comment=self._comment,
            params=edit,
            revision=self._revision,
            seen=self._call,
            key=self._key,
        )

    async def _send_comment(self) -> None:
        if self._comment is None:
            raise Invalid("Write your comment in the box first.")
        await self._access.comment(self._request.id, self._comment, key=self._key)
        self._draft.comment, self._sent = "", _COMMENTED

    async def _hand_over(self) -> None:
        draft = self._draft
        to, giver, draft.handing_over = draft.to.strip(), draft.instead_of.strip() or None, True
        if not to:
            raise Invalid("Write the name of the person who gets the place.")
        await self._access.reassign(self._request.id, to=to, instead_of=giver, comment=self._comment, key=self._key)
        self._draft = Draft(form=draft.form if giver else None)
        self._sent = Notice(
            "good", "Handed over", f"{to} now has {f'the place of {giver}' if giver else 'your place'}."
        )

    async def _answer(self) -> Request | None:
        form = self._draft.form
        answer = partial(self._access.answer, self._request.id, revision=self._revision, seen=self._call, key=self._key)
        if form is None:
            if self._comment is None:
                self._draft.notice = Notice("bad", "Nothing was sent", "Write your answer in the box first.")
                return None
            return await answer(text=self._comment)
        data = form.read()
        if data is None:
            form.error = "An answer cannot be empty."
        if self._mistyped(form):
            return None
        text = "approve" if self._approves else None
        return await answer(text=text, data=data, comment=self._comment)

    async def _preview(self, form: Field) -> None:
        draft, before, typed = self._draft, self._request.params, form.read()
        if self._mistyped(form) or not self._was_shown(self._request):
            return
        edit, case = edit_of(before, typed), await self._access.case(self._request.id)
        if not case.request.status.open:
            return
        try:
            after = await params_after(edit, case, self._access.caller, self._app)
        except Refusal as refusal:
            form.blame(refusal.errors)
            draft.notice = MISTYPED if refusal.errors else Notice("bad", MISTYPED.title, refusal.message)
            return
        draft.changes = list(difference(before, after))
        if not draft.changes:
            draft.notice = _UNCHANGED
            return
        draft.step, draft.edit, draft.edited = "confirm", edit, after
        draft.kept = [(each.name, text) for each in form.walk() for text in self._posted.get(each.name, ())]

    def _mistyped(self, form: Field) -> bool:
        if wrong := any(each.error for each in form.walk()):
            self._draft.notice = MISTYPED
        return wrong

    def _refused(self, refused: Refused) -> None:
        form, errors = self._draft.form, refused.receipt.errors
        if refused.code == Code.INVALID and errors and form:
            form.blame(errors)
            self._draft.notice = Notice("bad", "That was not accepted", MISTYPED.text)
        elif refused.code == Code.UNSIGNED:
            self._draft.notice = unsigned(refused)
        else:
            self._draft.notice = Notice("bad", "That did not count", str(refused))

    @property
    def _approves(self) -> bool:
        """Under a quorum, an answer from a form is a vote to approve, if this person may approve."""
        request = self._request
        if self._button == "answer":
            return bool(self._draft.form and stage_policy(request).quorum) and not may_not_approve(
                request, self._access.caller.name
            )
        return self._button in ("approve", "send-edit")

    @property
    def _key(self) -> str:
        return f"{self._request.id} {self._text('id')} {self._button}"

    @property
    def _comment(self) -> str | None:
        return self._draft.comment.strip() or None

    def _text(self, name: str) -> str:
        return next(iter(self._posted.get(name, ())), "").replace("\r\n", "\n")
