"""Executes the ```python blocks of the README and the docs: a page's blocks in order, in one namespace.

A block may use top-level `await`. `Client.connect()` finds a real server, and a task queue with no worker.
The working directory is empty, and `tmp_path` names it.
"""

import ast
import inspect
import re
import sys
from pathlib import Path
from types import ModuleType
from uuid import uuid4

import pytest
from temporalio.api.workflowservice.v1 import RegisterNamespaceRequest

from gatepost import Client
from gatepost.temporal.embedded import RETENTION

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
BLOCK = re.compile(r"^( *)```python\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\((?![a-z]+:|#)([^)#\s]+)")


def blocks(page):
    """Each block, padded so that a traceback gives the page's own line numbers."""
    text = page.read_text(encoding="utf-8")
    for found in BLOCK.finditer(text):
        source = re.sub(f"(?m)^{found[1]}", "", found[2])
        yield "\n" * text.count("\n", 0, found.start(2)) + source


def name_of(page):
    return page.relative_to(ROOT).as_posix()


@pytest.fixture
async def own_namespace(server, monkeypatch):
    """Pages use the same run ids, such as run-1."""
    request = RegisterNamespaceRequest(namespace=f"docs-{uuid4().hex[:8]}")
    request.workflow_execution_retention_period.FromTimedelta(RETENTION)
    await (await Client.connect(server.address)).temporal.workflow_service.register_namespace(request)
    monkeypatch.setenv("TEMPORAL_ADDRESS", server.address)
    monkeypatch.setenv("TEMPORAL_NAMESPACE", request.namespace)


@pytest.mark.parametrize("page", [page for page in PAGES if any(blocks(page))], ids=name_of)
@pytest.mark.usefixtures("own_namespace")
async def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    module = ModuleType(f"docs_{page.stem.replace('-', '_')}")
    module.tmp_path = tmp_path
    monkeypatch.setitem(sys.modules, module.__name__, module)
    for source in blocks(page):
        result = eval(compile(source, str(page), "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), vars(module))
        if inspect.iscoroutine(result):
            await result


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    assert [link for link in LINK.findall(prose) if not (page.parent / link).exists()] == []
