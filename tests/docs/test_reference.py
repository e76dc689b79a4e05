"""Holds the manual's lists to the code. `python -m tests.docs.test_reference` writes its generated parts again."""

import ast
import pkgutil
import re
from datetime import timedelta
from importlib import import_module
from pathlib import Path

import pytest
from pydantic import SecretStr

import gatepost
from gatepost import Client, GatepostError, Graph, Policy, SyncClient
from gatepost.agent import tool_calls
from gatepost.core.client import signaling
from gatepost.core.engine import action_jobs, action_lifecycle, comments, review
from gatepost.core.graph import timed_validator
from gatepost.core.model import limits
from gatepost.core.model.receipt import Code
from gatepost.core.model.request import TRANSITIONS
from gatepost.core.model.signals import ReassignSignal
from gatepost.core.model.start_input import Allow
from gatepost.core.protocol import activities, transitions
from gatepost.core.protocol.requests import CARRIED_BYTES
from gatepost.core.protocol.snapshot import Phase
from gatepost.core.worker import cel, replies, run_node
from gatepost.mcp import upstream
from gatepost.mcp.config import ServerEntry
from gatepost.settings import Section
from gatepost.temporal import backend, client, rpc
from gatepost.temporal.host import FETCH_SECONDS
from gatepost.temporal.workflows import attributes, run
from tests.docs.signatures import spell

DOCS = Path(__file__).parents[2] / "docs"
GENERATED = re.compile(r"(<!-- generated: (.+?) -->\n).*?(<!-- end -->)", re.DOTALL)
WITH_GENERATED_PARTS = ["approvals.md", "reference.md"]

PACKAGES = [
    import_module(f"gatepost{name}")
    for name in ("", ".preview", ".testing", ".listeners", ".agent", ".mcp", ".process", ".server")
]
PUBLIC = {name: getattr(package, name) for package in PACKAGES for name in package.__all__}


def text(page):
    return (DOCS / page).read_text(encoding="utf-8")


def rows(page, heading):
    """The cells of the first table under a heading."""
    table = re.search(r"(^\|.*\n)+", text(page).split(f"# {heading}\n")[1], re.MULTILINE)[0]
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines()[2:]]


def quoted(cell):
    return re.findall(r"`([^`]+)`", cell)


def descendants(base):
    for module in pkgutil.walk_packages(gatepost.__path__, "gatepost."):
        if not module.name.endswith("__main__"):
            import_module(module.name)
    found = [base]
    for each in found:
        found += each.__subclasses__()
    return [each for each in found[1:] if each.__module__.startswith("gatepost.")]


def state_diagram(transitions):
    arrows = {}
    for before, trigger, after in transitions:
        arrows.setdefault((before, after), []).append(trigger)
    lines = [f"    {before} --> {after}: {', '.join(triggers)}" for (before, after), triggers in arrows.items()]
    return "\n".join(["```mermaid", "stateDiagram-v2", *lines, "```\n"])


DIAGRAMS = {
    "states": state_diagram((before or "[*]", trigger, after) for (before, trigger), after in TRANSITIONS.items()),
    "lifecycle": state_diagram(
        [("[*]", "propose", Phase.PROPOSED.name.lower())]
        + [(old.name.lower(), by, new.name.lower()) for (old, by), new in action_lifecycle.TRANSITIONS.items()]
    ),
}


def current(page):
    def fill(found):
        if found[2] in DIAGRAMS:
            return found[1] + DIAGRAMS[found[2]] + found[3]
        body = "\n\n".join(spell(PUBLIC[name]) for name in found[2].split())
        return f"{found[1]}```py\n{body}\n```\n{found[3]}"

    return GENERATED.sub(fill, text(page))


@pytest.mark.parametrize("page", WITH_GENERATED_PARTS)
def test_the_generated_parts_are_current(page):
    assert GENERATED.search(text(page))
    assert text(page) == current(page), __doc__


def test_the_reference_has_every_public_name():
    listed = [name for found in GENERATED.finditer(text("reference.md")) for name in found[2].split()]
    assert sorted(listed) == sorted(PUBLIC)


def test_the_manual_and_the_example_app_import_only_public_names():
    root, exported = DOCS.parent, {package.__name__: package.__all__ for package in PACKAGES}
    patterns = ["README.md", "docs/*.md", "workflows/*.py", "activities/*.py", "gatepost/cli/skeleton/**/*.txt"]
    patterns += ["worker.py", "starter.py"]
    imported = {
        (module, name)
        for pattern in patterns
        for path in root.glob(pattern)
        for module, names in re.findall(r"from (gatepost[\w.]*) import (.*)", path.read_text(encoding="utf-8"))
        for name in names.split(", ")
    }
    assert ("gatepost.agent", "agent") in imported
    assert [(module, name) for module, name in imported if name not in exported.get(module, ())] == []


def test_the_blocking_client_has_every_call():
    assert {name for name in dir(Client) if not name.startswith("_")} <= set(dir(SyncClient))


def test_the_reference_has_every_setting_with_its_default():
    def shown(default):
        return "" if not default or isinstance(default, SecretStr) else f"`{default}`"

    declared = {
        f"`GATEPOST_{name.upper()}`": shown(field.default)
        for section in descendants(Section)
        for name, field in section.model_fields.items()
    }
    assert {row[0]: row[1] for row in rows("reference.md", "Settings")} == declared


def test_the_listed_replies_are_those_that_count():
    approving, rejecting, neither = (quoted(row[1]) for row in rows("questions.md", "What approves, and what rejects"))
    assert (set(approving), set(rejecting)) == (replies.APPROVALS, replies.REJECTIONS)
    assert {replies.read_verdict(each) for each in neither} == {None}


def test_every_error_is_listed_with_its_code():
    listed = {(*quoted(row[0]), *quoted(row[1])) for row in rows("errors.md", "What does this error mean?")}
    exported = {name for name, each in PUBLIC.items() if isinstance(each, type) and issubclass(each, GatepostError)}
    assert {row[0] for row in listed} == exported
    for error in descendants(GatepostError):
        # One that is not exported is listed as the class by which it can be caught.
        caught_as = next(each.__name__ for each in error.__mro__ if each.__name__ in exported)
        if error.code not in (GatepostError.code, "undelivered"):  # that one never leaves the worker
            assert (caught_as, error.code) in listed


def test_every_refusal_is_listed():
    assert [row[0] for row in rows("errors.md", "Refusals")] == [f"`{code}`" for code in Code]


def test_every_code_that_the_engine_gives_is_listed():
    package = Path(gatepost.__file__).parent
    given = set()
    for path in (path for part in ("core", "temporal", "testing") for path in package.glob(f"{part}/**/*.py")):
        for call in (node for node in ast.walk(ast.parse(path.read_bytes())) if isinstance(node, ast.Call)):
            codes = [each.value for each in call.keywords if each.arg == "code"]
            codes += call.args[1:] if ast.unparse(call.func) in ("NotFound", "Fatal") else []
            given |= {code.value for code in codes if isinstance(code, ast.Constant)}
    assert {"unknown_step", "step_limit"} <= given <= set(quoted(text("errors.md").replace("```", "")))


def test_the_wire_page_has_every_key_of_a_decision_and_every_search_attribute():
    keys = {key for row in rows("wire.md", "The `resume` signal") for key in quoted(row[0])}
    assert keys | {"via", "unverified"} == ReassignSignal.model_fields.keys()
    listed = [row[0] for row in rows("wire.md", "Finding open requests")]
    assert listed == [f"`{key.name}`" for key in attributes.ATTRIBUTES]


def bound(model, field, keyword):
    schema = model.model_json_schema()
    return schema.get("$defs", {}).get(model.__name__, schema)["properties"][field]["anyOf"][0][keyword]


# By the words that a row begins with. A string names a constant of `limits`.
LIMITS = {
    "A run's context": "CONTEXT_BYTES",
    "The same with a payload store": "STORED_CONTEXT_BYTES",
    "The parameters of a call": "PARAMS_BYTES",
    "A question": "REQUEST_BYTES",
    "The reason": limits.REQUEST_BYTES // 8,
    "A signal": "SIGNAL_BYTES",
    "A signed": "SIGNAL_BYTES",
    "Signatures of": "CARRIED_SIGNATURES_BYTES",
    "An action's result": "ACTION_RESULT_BYTES",
    "Nesting": "NESTING",
    "A run's or a call's id": "NAME_LENGTH",
    "The name of a person": "NAME_LENGTH",
    "A comment": "COMMENT_LENGTH",
    "An explanation": "COMMENT_LENGTH",
    "The prompt": run_node.PROMPT_LENGTH,
    "A `callback_url`": bound(Allow, "callback_url", "maxLength"),
    "A person's groups": "GROUPS",
    "A quorum": bound(Policy, "quorum", "maximum"),
    "Stages of": "STAGES",
    "Comments on": "COMMENTS",
    "The text of all": "COMMENTS_BYTES",
    "The same and hand-overs": comments.RUN_BYTES,
    "Votes' own comments": comments.VOTE_BYTES,
    "Hand-overs": "REASSIGNMENTS",
    "Requests approved at once": "BATCH",
    "A preview": "PREVIEW_BYTES",
    "Making a preview": "PREVIEW_TIMEOUT",
    "Calls in one": "CALLS_PER_STEP",
    "The arguments of all the tool calls": tool_calls.RESPONSE_BYTES,
    "Steps along": Graph("any")._options.max_steps,
    "Items": "EACH_ITEMS",
    "Branches": "OPEN_BRANCHES",
    "Forks": "FORK_DEPTH",
    "Nodes and actions": "TASKS_AT_ONCE",
    "Sent messages": "BUFFERED_MESSAGES",
    "Any duration": "LONGEST_DURATION",
    "A claim's lease": review.LEASE,
    "The longest lease": "LONGEST_LEASE",
    "An attempt": activities.NODE_TIMEOUT,
    "The same for a local node": activities.QUICK_TIMEOUT,
    "Attempts of a node": transitions.Retry().attempts,
    "Attempts of an idempotent": action_jobs.IDEMPOTENT.attempts,
    "A worker's silence": run.HEARTBEAT_TIMEOUT,
    "The wait for a worker": timedelta(seconds=signaling.WORKER_WAIT_SECONDS),
    "The wait to connect": timedelta(seconds=client.CONNECT_SECONDS),
    "The wait for Temporal to answer": timedelta(seconds=rpc.ANSWER_SECONDS),
    "The wait for Temporal to carry out": timedelta(seconds=backend.DELETE_SECONDS),
    "The wait for the payload store": timedelta(seconds=FETCH_SECONDS),
    "The wait for an MCP server": timedelta(seconds=upstream.LISTING_SECONDS),
    "A call to an MCP server": ServerEntry.model_fields["timeout"].default,
    "Processor time": timedelta(seconds=timed_validator.SECONDS),
    "The text of a rule's": cel.LENGTH,
    "Evaluating": cel.STEPS,
    "Receipts": CARRIED_BYTES,
    "A run's open requests": attributes.MEMO_BYTES,
    "The workflow's result": run.RESULT_BYTES,
}


def test_the_stated_limits_are_those_of_the_code():
    stated = {}
    for what, figure, _ in rows("limits.md", "What are the limits?"):
        [start] = [start for start in LIMITS if what.replace("[", "").startswith(start)]
        number, _, unit = figure.replace(",", "").partition(" ")
        unit = unit.removesuffix("s") + "s"
        stated[start] = (
            timedelta(**{unit: int(number)}) if unit in ("seconds", "minutes", "hours", "days") else int(number)
        )
    assert stated == {start: getattr(limits, each) if isinstance(each, str) else each for start, each in LIMITS.items()}


def test_no_limit_goes_unstated():
    assert {name for name in vars(limits) if name.isupper()} <= set(LIMITS.values())


if __name__ == "__main__":
    for page in WITH_GENERATED_PARTS:
        (DOCS / page).write_text(current(page), encoding="utf-8")
