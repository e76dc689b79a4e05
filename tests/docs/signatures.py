"""Spells the public API as the reference shows it, from the source's own annotations."""

import ast
import inspect
import textwrap
from enum import Enum

from pydantic import BaseModel

WIDTH = 120

# Only gatepost makes these, and its errors.
HANDED_OUT = {"Action", "Context"}


def spell(thing):
    if inspect.isfunction(thing):
        return "@asynccontextmanager\n" * hasattr(thing, "__wrapped__") + _function(_source(thing))
    bases = [base.__name__ for base in thing.__bases__ if issubclass(thing, Exception) or base.__name__ == "RunSummary"]
    head = f"class {thing.__name__}" + (f"({', '.join(bases)})" if bases else "")
    hidden = ["__init__"] if thing.__name__ in HANDED_OUT or issubclass(thing, Exception) else []
    members = {name: line for name, line in _members(thing) if name not in hidden}
    shown = [line for name, line in members.items() if name == "__init__" or not name.startswith("_")]
    return "\n    ".join([head + ":" * bool(shown), *shown])


def _members(cls):
    if issubclass(cls, Enum):
        yield "values", ", ".join(each.name for each in cls)
    # The other clients have these calls too, and the reference gives them once.
    for each in cls.__mro__[:-1] if cls.__name__ == "Client" else [cls]:
        for node in _source(each).body:
            if isinstance(node, ast.AnnAssign):
                default = (
                    node.value is not None and issubclass(cls, BaseModel) and not isinstance(node.value, ast.Subscript)
                )
                yield (
                    node.target.id,
                    f"{node.target.id}: {_type(node.annotation)}"
                    + (f" = {ast.unparse(node.value)}".replace("EMPTY_LIST", "[]") if default else ""),
                )
            elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                if node.name != "__init__" or each is cls:
                    yield node.name, _method(node)
                yield from _attributes(node) if node.name == "__init__" else ()


def _attributes(init):
    given = {arg.arg: arg.annotation for arg in ast.walk(init) if isinstance(arg, ast.arg)}
    for node in ast.walk(init):
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store) and ast.unparse(node.value) == "self":
            typed = node.attr in given and node.attr not in ("task_queue", "name")  # these are filled in if None
            yield node.attr, node.attr + (f": {_type(given[node.attr])}" if typed else "")


def _method(node):
    marks = {ast.unparse(each) for each in node.decorator_list}
    if marks & {"property", "cached_property"}:
        return f"{node.name}: {_type(node.returns)}"
    first = node.args.posonlyargs or node.args.args
    del first[:1]
    return ("@classmethod " if "classmethod" in marks else "") + _function(node, indent=4)


def _function(node, indent=0):
    streams = any(isinstance(each, ast.Yield) for each in ast.walk(node))
    awaited = not streams or node.decorator_list
    head = ("async def " if isinstance(node, ast.AsyncFunctionDef) and awaited else "def ") + node.name
    result = "" if node.name in ("__init__", "action") else f" -> {_type(node.returns)}"
    # Lines break only between parameters.
    parts = _parameters(node.args)
    line = f"{head}({', '.join(part.replace(' ', chr(0)) for part in parts)}){result.replace(' ', chr(0))}"
    lines = textwrap.wrap(line, WIDTH - indent - 13, break_long_words=False, break_on_hyphens=False)
    return f"\n{' ' * (indent + 8)}".join(lines).replace(chr(0), " ")


def _parameters(args):
    def one(arg, default=None, stars=""):
        return f"{stars}{arg.arg}: {_type(arg.annotation)}" + (f" = {ast.unparse(default)}" if default else "")

    ordered = [*args.posonlyargs, *args.args]
    parts = list(map(one, ordered, [None] * (len(ordered) - len(args.defaults)) + args.defaults))
    if args.posonlyargs:
        parts.insert(len(args.posonlyargs), "/")
    parts += [one(args.vararg, stars="*")] if args.vararg else ["*"] * bool(args.kwonlyargs)
    parts += map(one, args.kwonlyargs, args.kw_defaults)
    return parts + ([one(args.kwarg, stars="**")] if args.kwarg else [])


class _Bare(ast.NodeTransformer):
    def visit_Subscript(self, node):
        return node.slice.elts[0] if ast.unparse(node.value) == "Annotated" else self.generic_visit(node)


def _type(annotation):
    return ast.unparse(_Bare().visit(annotation)).replace("StrictBool", "bool")


def _source(thing):
    return ast.parse(inspect.getsource(thing)).body[0]
