"""What users and agents wrote stays text, and every message is one that Slack takes."""

import json
import re
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gatepost import Event, Policy, Request
from gatepost.core.model.request import Reassignment, Vote
from gatepost.listeners.slack.message import request_message
from gatepost.listeners.slack.replies import reply_to
from gatepost.listeners.slack.trail import Trail
from gatepost.preview import Text
from tests.slack.block_kit import buttons, elements, error_in, words
from tests.slack.conftest import INBOX

NOW = datetime(2031, 1, 31, tzinfo=UTC)
PIECES = ["<!channel>", "<@U0123>", "<https://a.example|b>", "@here", ":smile:", "*b*", "```", "&lt;", "a.example"]
PIECES += ["\u202e", "\u200b", "\U000e0041", "\n", " ", "<", '"', "\\", "é", "🙂" * 150, "x" * 900]
texts = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=5).map("".join)


def request_with(**fields):
    return Request(**{"id": "r~1", "run_id": "r", "graph": "g", "opened_at": NOW, "action": "refund", **fields})


def event_of(request, kind="request.opened", **fields):
    return Event(version=1, run_id="r", graph="g", seq=1, time=NOW, kind=kind, request=request, **fields)


def message_of(request):
    return request_message(Trail([(event_of(request), request)], None), INBOX, asks=True)._asdict()


def assert_harmless(message):
    assert error_in(message["blocks"]) is None
    assert re.fullmatch(r"[A-Za-z ]+(: [A-Za-z0-9_-]+)?", message["text"])
    assert not re.search("<!channel|<@U0123|<https:|[\u202e\U000e0041]", words(message))
    assert all(each["url"].startswith(f"{INBOX}/requests/") for each in elements(message, "link"))


@settings(max_examples=80, derandomize=True, deadline=None, database=None)
@given(texts, texts, texts, texts, st.booleans())
def test_no_text_becomes_markup_and_what_can_be_approved_is_shown_exactly(value, why, name, comment, question):
    votes = [Vote(by=name, decision="approve", time=NOW, comment=comment)] * 30
    moved = [Reassignment(by=name, instead_of=name, to=name, time=NOW)]
    about = {"action": None, "reason": why} if question else {"action": f"a{name}", "explanation": why}
    people = {"started_by": name, "claimed_by": name, "claimed_until": NOW, "votes": votes, "reassignments": moved}
    request = request_with(params={value: value}, policy=Policy(reviewers=["ana"]), **about, **people)
    assert_harmless(message := message_of(request))
    if "Approve" in buttons(message):
        [shown] = elements(message, "rich_text_preformatted")
        assert json.loads(shown["elements"][0]["text"]) == request.params
    for kind in ("commented", "reassigned", "edited", "reminded"):
        assert_harmless(reply_to(event_of(request, f"request.{kind}", by=name, text=comment * 4))._asdict())


@pytest.mark.parametrize("letter", ["x", "🙂", '"'])
def test_the_longest_message_that_can_be_approved_fits_with_everything_else_at_its_longest(letter):
    name = letter * 200
    votes = [Vote(by=name, decision="approve", time=NOW, comment=letter * length) for length in (4000, 4000, 1, 1)]
    people = {"started_by": name, "claimed_by": name, "claimed_until": NOW, "votes": votes, "deadline": NOW}
    rest = {"id": f"{'é' * 100}~0123456789ab", "policy": Policy(reviewers=[name], quorum=9), "revision": 2, **people}
    messages = [message_of(request_with(params=letter * length, **rest)) for length in range(1000, 6500, 50)]
    assert {error_in(each["blocks"]) for each in messages} == {None}
    assert {"Approve" in buttons(each) for each in messages} == {True, False}


def test_what_cannot_be_seen_in_parameters_and_previews_is_shown_by_its_code():
    message = message_of(request_with(params={"to": "a\u200bb\u202e"}, preview=[Text("c\u2060d")]))
    assert '"to": "a\\u200bb\\u202e"' in words(message)
    assert "c[U+2060]d" in words(message)
    assert "Approve" in buttons(message)


def test_an_explanation_is_set_apart_so_that_it_cannot_pass_for_the_parameters():
    message = message_of(request_with(params={}, explanation="Fine\nParameters: none <!channel>"))
    [quote] = elements(message, "rich_text_quote")
    assert quote["elements"] == [{"type": "text", "text": "Fine\nParameters: none [U+003C]!channel>"}]


@pytest.mark.parametrize(
    "text",
    [
        "Q&amp;A <b>now</b> &lt;3",
        "<!DOCTYPE html><!-- note --><soap:Envelope>",
        "List<@NonNull String>, Either<A|B>, <#if x>",
        "Ana <ana@example.com>, see <https://example.com/a?b=1&amp;c=2>",
    ],
)
def test_html_and_code_are_shown_as_they_are_and_can_be_approved(text):
    message = message_of(request_with(params={"body": text}, explanation=text, preview=[Text(text)]))
    assert words(message).count(text) == 3
    assert "Approve" in buttons(message)


@pytest.mark.parametrize(
    "text", ["<!channel>", "<!HERE|here>", "<!everyone>", "<!subteam^S01>", "<@U01|ana>", "<https://a.example|b>"]
)
@pytest.mark.parametrize("field", ["params", "preview", "action"])
def test_a_mention_or_a_link_under_a_label_is_left_for_the_inbox(text, field):
    message = message_of(request_with(**{field: [Text(text)] if field == "preview" else text}))
    assert text not in words(message)
    assert list(buttons(message)) == ["Reject"]
