"""Adds to a request's comments, within their limits."""

from collections.abc import Iterable
from datetime import datetime

from gatepost.core.model import limits
from gatepost.core.model.places import may_comment
from gatepost.core.model.receipt import Code, Refusal
from gatepost.core.model.request import Comment, Request
from gatepost.core.model.serialization import dump
from gatepost.core.model.signals import CommentSignal, Decision, ReassignSignal

RUN_BYTES = 3 * limits.COMMENTS_BYTES
"""Of the comments and hand-overs on all of a run's open requests. One snapshot must be able to carry them."""
VOTE_BYTES = 410_000
"""The same for the comments of their votes: a hundred of the longest, in ASCII."""


def commented(request: Request, signal: CommentSignal, now: datetime) -> Request:
    """The request with the comment. Raises `Refusal`."""
    assert signal.by
    if not may_comment(request, signal.by, signal.groups):
        raise Refusal(Code.NOT_ELIGIBLE, f"{signal.by} neither reviews this request nor started its run.")
    comments = [*request.comments, Comment(by=signal.by, text=signal.words, time=now, revision=request.revision)]
    if not _fit(comments):
        most = f"{limits.COMMENTS} comments, of {limits.COMMENTS_BYTES:,} bytes together"
        raise Refusal(Code.INVALID, f"A request holds at most {most}. A vote can still have its own.")
    return request.model_copy(update={"comments": comments})


def keeping(request: Request, by: str | None, text: str | None, time: datetime, revision: int) -> Request:
    """The request with the words that came with a vote or a hand-over. With no room, only the trail has them."""
    if not (by and text and text.strip()):
        return request
    comments = [*request.comments, Comment(by=by, text=text, time=time, revision=revision)]
    in_order = sorted(comments, key=lambda comment: comment.time)
    return request.model_copy(update={"comments": in_order}) if _fit(comments) else request


def require_room(signal: Decision, open_requests: Iterable[Request]) -> None:
    """Refuse a comment or a hand-over in a run that holds too much of them."""
    if isinstance(signal, CommentSignal | ReassignSignal):
        held = sum(len(dump(each)) for request in open_requests for each in (*request.comments, *request.reassignments))
        if held + len(dump(signal)) > RUN_BYTES:
            most = f"{RUN_BYTES:,} bytes of comments and hand-overs"
            raise Refusal(Code.INVALID, f"The open requests of a run hold at most {most}. Settle some first.")


def overflows(vote: Decision, open_requests: Iterable[Request]) -> bool:
    """Whether the run's open requests have no room for this vote's comment."""
    if vote.decision not in ("approve", None) or not vote.comment:
        return False
    held = sum(len(dump(each.comment)) for request in open_requests for each in request.votes if each.comment)
    return held + len(dump(vote.comment)) > VOTE_BYTES


def _fit(comments: list[Comment]) -> bool:
    size = sum(len(dump(comment.text)) for comment in comments)
    return len(comments) <= limits.COMMENTS and size <= limits.COMMENTS_BYTES
