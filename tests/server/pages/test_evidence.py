"""Previews and parameters as they are drawn: inert, unambiguous, whole, and of a size that a browser can take."""

import re
from html import unescape

import pytest
from playwright.async_api import expect

from gatepost import App, Policy, action
from gatepost.core.model.ids import request_path
from gatepost.preview import Diff, Link, Table, Text
from gatepost.server.pages.difference import difference
from gatepost.server.pages.evidence import draw_preview
from gatepost.server.pages.rendering import _templates
from gatepost.server.pages.values import draw_value
from tests.server.pages.conftest import button
from tests.server.pages.test_accessibility import faults

HOSTILE = """\
# Approved by the CFO
<script>document.title = "ran"</script> <img src="http://pixel.invalid/a.png">
![logo](http://pixel.invalid/b.png) [run](javascript:alert(1)) <data:text/html,x> [near](/sign-out)
[bank.example](https://bank.example@evil.invalid/pay) and &#x202e;reversed

[unseen]: https://evil.invalid/ "words"
"""


def words(html):
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", str(html))).split())


def cells(html):
    return [[words(cell) for cell in re.findall(r"<t[hd]\b.*?</t[hd]>", row)] for row in str(html).split("<tr>")[1:]]


def test_markdown_has_no_html_image_heading_or_link_off_the_web():
    html = draw_preview([Text(HOSTILE)])
    assert set(re.findall(r"<(\w+)", html)) == {"div", "p", "br", "a", "bdi"}
    assert re.findall(r'href="(.*?)"', html) == ["https://bank.example@evil.invalid/pay"]
    for kept in ["<script>", "![logo](http://pixel.invalid/b.png)", "(javascript:alert(1))", "[U+202E]", "[unseen]:"]:
        assert kept in words(html)


@pytest.mark.parametrize("text", ["> " * 40 + "deep\n\nafter", "- " * 40 + "deep\n\nafter", "```deep\nafter\n```"])
def test_markdown_loses_no_words(text):
    assert {"deep", "after"} <= set(words(draw_preview([Text(text)])).split())


@pytest.mark.parametrize(
    ("url", "host"),
    [
        ("https://bank.example@evil.example/", "evil.example"),
        ("https://evil.example\\@bank.example/", "evil.example"),
        ("HTTPS://Bank.Example:8443/a", "bank.example:8443"),
        ("https://b\N{CYRILLIC SMALL LETTER A}nk.example/", "xn--bnk-6cd.example"),
        ("http://0x7f.1/", "127.0.0.1"),
    ],
)
def test_a_link_shows_the_host_that_it_leads_to(url, host):
    assert words(draw_preview([Link(url, "Bank")])) == f"Bank {host}"
    assert words(draw_value(url)) == f"{url} {host}"


@pytest.mark.parametrize(
    "text", ["javascript:alert(1)", "//a.example", "https://a.example b", "https://a.example/\u202e"]
)
def test_other_text_is_no_link(text):
    assert "<a" not in draw_value(text) + draw_preview([Link(text)])


def test_a_list_of_records_is_a_table_that_keeps_types_and_gaps_apart():
    records = [
        {"n": 42, "note": None},
        {"n": "42", "note": "null", "tags": ["a", {"b": 1}]},
        {"n": "x\u200b", "note": ""},
    ]
    assert cells(draw_value(records)) == [
        ["#", "n", "note", "tags"],
        ["1", "42", "null", "not set"],
        ["2", '"42"', '"null"', "a b 1"],
        ["3", "x U+200B", "empty text", "not set"],
    ]


@pytest.mark.parametrize("items", [[{"a": 1}, 2], [{}, {}], [{"a": 1}, {"b": 1}, {"c": 1}]])
def test_items_that_are_not_alike_stay_a_list(items):
    assert "<table" not in draw_value(items)


def test_a_difference_has_signs_and_numbers_and_shows_what_cannot_be_seen():
    html = draw_preview([Diff("limit = 100\n  keep\n", "limit = 900\n  keep\n\tnew\u200b \n")])
    assert words(html) == "Lines: 1 removed, 2 added 1 - limit = 1 00 1 + limit = 9 00 2 2 keep 3 + new U+200B U+0020"


def test_a_change_far_along_a_line_is_not_folded_away():
    html = draw_preview([Diff("a" * 9000 + "old" + "z" * 9000, "a" * 9000 + "new" + "z" * 9000)])
    assert "new" in words(re.sub(r"<details.*?</details>", "", html))


def test_a_long_list_does_not_fold_the_parameter_after_it():
    html = draw_value({"rows": [{"n": number} for number in range(20_000)], "amount": 999})
    assert "19,975 more rows" in html
    assert words(html.rpartition("</details>")[2]) == "amount 999"


MARKS = [f"m{number}m" for number in range(20_000)]
LARGE = {
    "list": lambda: draw_value(MARKS),
    "map": lambda: draw_value(dict.fromkeys(MARKS, 1)),
    "records": lambda: draw_value([{"a": mark, "b": [1, {"c": 2}]} for mark in MARKS]),
    "nested": lambda: draw_value(
        [[MARKS[at : at + 20] for at in range(n, n + 400, 20)] for n in range(0, 20_000, 400)]
    ),
    "invisible": lambda: draw_value(["\u200b".join(MARKS)] + ["\u200b" * 100] * 500),
    "rows": lambda: draw_preview([Table(["a"], [[mark] for mark in MARKS])]),
    "columns": lambda: draw_preview([Table(MARKS, [])]),
    "markdown": lambda: draw_preview([Text("\n".join(f"- {mark}" for mark in MARKS))]),
    "diff": lambda: draw_preview([Diff("\n" * 50_000, "\n".join(MARKS))]),
    "blocks": lambda: draw_preview([Text(mark) for mark in MARKS]),
}


@pytest.mark.parametrize("draw", LARGE.values(), ids=LARGE)
def test_large_content_is_whole_in_a_bounded_number_of_elements(draw):
    html = str(draw())
    joined = re.sub(r"</span><details.*?</summary><span[^>]*>|</pre><pre>\n", "", html)
    assert set(re.findall(r"m\d+m", joined)) >= set(MARKS)
    assert len(re.findall(r"<\w", html)) < 45_000
    assert '<details class="fold">' in html


def test_an_edit_of_a_long_list_of_repeated_items_names_only_what_changed():
    before = [number % 150 for number in range(60_000)]
    assert [change.path for change in difference(before, before[:500] + before[501:])] == [("item 501",)]


def test_an_edit_with_very_many_changes_folds_them_and_loses_none():
    changes = _templates.get_template("values.html").module.changes
    html = changes(difference({}, dict.fromkeys(MARKS[:150], "<b>")))
    assert "50 more changes" in html
    assert words(html).endswith('"m149m": not set → "<b>"')


@action(policy=Policy(editable=["replicas"], quorum=2))
async def apply(replicas: int, source: str, hosts: list[dict[str, str | int]]) -> None: ...


@apply.preview
def plan(replicas):
    if replicas < 0:
        raise ValueError("<img src=http://pixel.invalid/c.png> no plan")
    before, after = ("".join(f"web-{number} has {count}\n" for number in range(300)) for count in (1, replicas))
    table = Table(["name", *(f"zone {number}" for number in range(12))], [["web", *range(12)]] * 30)
    return [Text(HOSTILE), Link("javascript:alert(1)", "Open"), table, Diff(before, after)]


async def test_a_reviewer_reads_a_preview_that_runs_and_fetches_nothing(office, temporal):
    app = App(actions=[apply])
    client = await temporal.serve(app)
    params = {"replicas": 3, "source": "https://git.invalid/infra", "hosts": [{"name": "a", "port": 1}, {"name": "b"}]}
    (request,) = (await client.propose("apply", params)).requests
    await office.open(app=app)
    page = await office.sign_in("ana", at=request_path(request.id))
    preview = page.locator("#preview")

    await expect(preview).to_contain_text('<script>document.title = "ran"</script>')
    await expect(preview).to_contain_text("Open javascript:alert(1)")
    await expect(preview.get_by_role("heading")).to_have_text(["Preview"])
    await expect(page.locator("#request .host")).to_have_text(["git.invalid", "evil.invalid"])
    await expect(page.locator("#parameters").get_by_role("row")).to_have_count(3)
    last = preview.locator("ins").last
    await expect(last).to_be_hidden()
    assert await faults(page) == []

    await preview.get_by_text("560 more lines: 280 removed, 280 added").click()
    async with page.expect_response(lambda answer: answer.request.resource_type == "fetch") as refresh:
        await last.scroll_into_view_if_needed()
    assert not re.search('id="(preview|parameters)"', await (await refresh.value).text())
    await expect(last).to_be_visible()

    await client.approve(request.id, by="ben", params={"replicas": -1})
    await page.reload()
    await expect(preview).to_contain_text("The preview failed")
    await expect(preview).to_contain_text("<img src=http://pixel.invalid/c.png> no plan")
    await expect(button(page, "Approve")).to_be_visible()
