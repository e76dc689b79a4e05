from gatepost import Graph, Result
from gatepost.cli.views import print_request
from gatepost.preview import Diff, Link, Table, Text


async def printed(memory, capsys, preview):
    graph = Graph("ask").add_node("ask", lambda ctx: Result.interrupted("Go?", preview=preview))
    (request,) = (await (await memory.serve(graph)).invoke("ask")).requests
    capsys.readouterr()
    print_request(request)
    return capsys.readouterr().out


async def test_a_preview_is_printed_as_text_that_cannot_restyle_or_fake_a_line(memory, capsys):
    blocks = [
        Text("**Safe**\x1b[2J\nstatus       approved"),
        Table(["n", "note"], [[42, "a\nb"], ["42", None]]),
        Diff("a\nb\n", "a\nb\u202e\r\n"),
        Link("https://bank.example@evil.example/", "Bank\nstatus"),
    ]
    assert "\n".join(
        [
            r"preview      **Safe**\x1b[2J",
            r"           | status       approved",
            r"preview      n     note",
            r'           | 42    "a\nb"',
            r'           | "42"  null',
            r"preview      Lines: 1 removed, 1 added",
            r"           | 1 1   a",
            r"           | 2   - b",
            r"           |   2 + b\u202e\r",
            r"preview      Bank\nstatus https://bank.example@evil.example/ (on evil.example)",
        ]
    ) in await printed(memory, capsys, blocks)


async def test_a_failed_preview_is_said_to_be_missing(memory, capsys):
    assert "no preview   A preview is made of" in await printed(memory, capsys, ["words"])
