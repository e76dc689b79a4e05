"""Conditions in CEL, with exact numbers and a bound on cost.

It is stricter than CEL: comparing text with a number is an error, even with `==`, and not just false. So is NaN.
"""

import operator
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from decimal import Context, Decimal, localcontext
from functools import partial
from typing import Any

from celpy import celtypes
from celpy.celparser import CELParseError, CELParser
from celpy.evaluation import Activation, CELEvalError, Evaluator, base_functions
from lark import Tree

from gatepost.core.model.errors import Invalid, clip, suggest

LENGTH = 2_000
STEPS = 50_000
"""A step is a node of the syntax tree, or an item or a hundred characters that a function is given."""

_MACROS = ("all", "exists", "exists_one", "filter", "map")
_TYPES = ("bool", "bytes", "double", "int", "list", "map", "null_type", "string", "type", "uint")
_ARITHMETIC = Context(prec=100)
_CEL_INTEGERS = (celtypes.IntType, celtypes.UintType)


class Undecided(Exception):
    """A condition is neither true nor false for these values."""


class Condition:
    """`Invalid` if the text is not CEL, or uses a name that is neither among `variables` nor CEL's own."""

    def __init__(self, text: str, variables: Collection[str]) -> None:
        if len(text) > LENGTH:
            raise Invalid(f"It is {len(text):,} characters long, and the limit is {LENGTH:,}.")
        try:
            self._tree = CELParser().parse(text)
            _check_names(self._tree, {*variables})
        except CELParseError as error:
            raise Invalid(f"{clip(text, 200)!r} is not CEL: see line {error.line}, column {error.column}.") from None
        except RecursionError:
            raise Invalid("It is nested too deeply.") from None
        self.text = text

    def fields_of(self, variable: str) -> Iterator[str]:
        """The keys that it reads from a variable by name, as in `params.amount` and `params["amount"]`."""
        for tree in self._tree.find_pred(lambda each: each.data in ("member_dot", "member_index")):
            owner, key = map(_innermost, tree.children)
            if isinstance(owner, Tree) and owner.data == "ident" and owner.children == [variable]:
                if not isinstance(key, Tree):
                    yield str(key)
                elif key.data == "literal" and (
                    quoted := re.fullmatch(r"""(["'])([^"'\\]*)\1""", str(key.children[0]))
                ):
                    yield quoted[2]

    def holds(self, values: Mapping[str, object]) -> bool:
        """The values are JSON, and may hold a `Decimal`. Raises `Undecided`."""
        budget = _Budget()
        functions = {name: partial(_apply, budget, function) for name, function in _FUNCTIONS.items()}
        try:
            activation = Activation(functions=functions, vars={name: _to_cel(each) for name, each in values.items()})
            with localcontext(_ARITHMETIC):
                verdict = _Evaluator(self._tree, activation, budget).evaluate()
        except Undecided:
            raise
        except Exception as error:
            raise Undecided(clip(str(error.args[0] if error.args else type(error).__name__), 200)) from None
        return _verdict(verdict)


def _innermost(tree: Any) -> Any:
    """The grammar wraps a name or a literal in one node for each level of precedence."""
    while isinstance(tree, Tree) and len(tree.children) == 1 and isinstance(tree.children[0], Tree):
        tree = tree.children[0]
    return tree


def _check_names(tree: Tree[Any], variables: set[str]) -> None:
    inner = [child for child in tree.children if isinstance(child, Tree)]
    name = next((str(child) for child in tree.children if not isinstance(child, Tree)), "")
    if tree.data in ("ident", "dot_ident") and name not in (*variables, *_TYPES):
        raise Invalid(f"There is no variable {name!r}. {suggest(name, variables)}")
    if tree.data == "member_dot_arg" and name in _MACROS:
        if len(inner) != 2 or len(inner[1].children) != 2:
            raise Invalid(f"{name} takes a variable and an expression, as in list.{name}(x, x > 0).")
        _check_names(inner[0], variables)
        bound = {str(each.children[0]) for each in inner[1].children[0].find_data("ident")}
        inner, variables = inner[1:], variables | bound
    elif tree.data in ("member_dot_arg", "ident_arg", "dot_ident_arg") and name not in (*_FUNCTIONS, "has"):
        raise Invalid(f"There is no function {name!r}. {suggest(name, filter(str.isalpha, _FUNCTIONS))}")
    for child in inner:
        _check_names(child, variables)


def _to_cel(value: object) -> Any:
    """Every number becomes a `Decimal`, so that it makes no difference whether a caller wrote 5 or 5.0."""
    match value:
        case bool():
            return celtypes.BoolType(value)
        case int() | float() | Decimal():
            return _exact(value)
        case str():
            return celtypes.StringType(value)
        case dict():
            return celtypes.MapType({celtypes.StringType(key): _to_cel(item) for key, item in value.items()})
        case list():
            return celtypes.ListType(map(_to_cel, value))
    return value


class _Budget:
    def __init__(self) -> None:
        self._left = STEPS

    def spend(self, steps: int) -> None:
        self._left -= steps
        if self._left < 0:
            raise Undecided(f"it takes more than {STEPS:,} steps")

    def spend_on(self, value: object) -> None:
        self.spend(1 + len(value) // 100 if isinstance(value, str | bytes) else 1)
        for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
            self.spend_on(item)


class _Evaluator(Evaluator):
    def __init__(self, ast: Tree[Any], activation: Activation, budget: _Budget) -> None:
        super().__init__(ast, activation)
        self._budget = budget

    def sub_evaluator(self, ast: Tree[Any]) -> Evaluator:
        return _Evaluator(ast, self.activation, self._budget)

    def visit_children(self, tree: Tree[Any]) -> list[Any]:
        self._budget.spend(1)
        values = super().visit_children(tree)
        if tree.data in ("exprlist", "mapinits"):  # a list that holds another twice doubles in size for nothing
            self._budget.spend_on(values)
        return values

    def ident_value(self, name: str, root_scope: bool = False) -> Any:
        """The name of a type is also that of the function that converts to it, which is wrapped here."""
        value = super().ident_value(name, root_scope)
        return base_functions[name] if isinstance(value, partial) else value

    def member_dot_arg(self, tree: Tree[Any]) -> Any:
        member, name, *rest = tree.children
        if name in _MACROS:
            tree = Tree(tree.data, [Tree("macro_items", [member]), name, *rest], tree.meta)
        return super().member_dot_arg(tree)

    def macro_items(self, tree: Tree[Any]) -> Any:
        """What a macro loops over. cel-python would take the characters of a text."""
        [items] = self.visit_children(tree)
        if not isinstance(items, list | dict | CELEvalError):
            raise Undecided(f"it loops over {_kind(items)}")
        return items

    def build_macro_eval(self, child: Tree[Any]) -> Callable[[Any], Any]:
        evaluate = super().build_macro_eval(child)
        return evaluate if child.children[1] == "map" else lambda item: celtypes.BoolType(_verdict(evaluate(item)))

    def build_ss_macro_eval(self, child: Tree[Any]) -> Callable[[Any], Any]:
        """`all` and `exists` fail at the first error. cel-python would double its message with each further one."""
        return self.build_macro_eval(child)


def _verdict(value: object) -> bool:
    if not isinstance(value, bool | celtypes.BoolType):
        raise Undecided(f"it has {_kind(value)} where true or false is needed")
    return bool(value)


def _apply(budget: _Budget, function: Callable[..., Any], *args: Any) -> Any:
    """An error is a value in CEL, so that `false && error` is false."""
    if failed := [each for each in args if isinstance(each, CELEvalError)]:
        return failed[0]
    budget.spend_on(list(args))
    try:
        result = function(*args)
    except (TypeError, ValueError, ArithmeticError) as error:
        return CELEvalError(str(error))
    return celtypes.BoolType(result) if isinstance(result, bool) else result


def _exact(number: int | float | Decimal) -> Decimal:
    """A float is the number that it is written as: 0.1 is a tenth."""
    exact = Decimal(repr(float(number))) if isinstance(number, float) else Decimal(number)
    if exact.is_nan():
        raise ValueError("NaN is not a number")
    return exact


def _kind(value: object) -> str:
    kinds: list[tuple[Any, str]] = [
        (bool | celtypes.BoolType, "a boolean"),
        (int | float | Decimal, "a number"),
        (str, "text"),
        (list, "a list"),
        (dict, "a map"),
        (type(None), "null"),
        (type, "a type"),
    ]
    return next((name for kind, name in kinds if isinstance(value, kind)), type(value).__name__)


def _common_kind(left: object, right: object) -> str:
    if _kind(left) != _kind(right):
        raise TypeError(f"it compares or combines {_kind(left)} with {_kind(right)}")
    return _kind(left)


def _equal(left: Any, right: Any) -> bool:
    if left is None or right is None:
        return left is right
    match _common_kind(left, right):
        case "a number":
            return _exact(left) == _exact(right)
        case "a boolean":
            return bool(left) == bool(right)
        case "a list":
            return len(left) == len(right) and all(map(_equal, left, right))
        case "a map":
            return left.keys() == right.keys() and all(_equal(left[key], right[key]) for key in left)
    return bool(left == right)


def _ordered(compare: Callable[[Any, Any], Any], left: Any, right: Any) -> bool:
    if _common_kind(left, right) == "a number":
        left, right = _exact(left), _exact(right)
    return bool(compare(left, right))


def _contained(item: object, container: object) -> bool:
    if not isinstance(container, list | dict):
        raise TypeError(f"`in` takes a list or a map, not {_kind(container)}")
    alike = (each for each in container if _kind(each) == _kind(item))
    return any(_equal(item, each) for each in alike) or any(_equal(item, each) for each in container)


def _computed(compute: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    if _kind(left) == _kind(right) == "a number":
        whole = isinstance(left, _CEL_INTEGERS) and type(left) is type(right)
        return compute(left, right) if whole else compute(_exact(left), _exact(right))
    if "a number" in (_kind(left), _kind(right)):
        _common_kind(left, right)
    return compute(left, right)


def _functions() -> Iterator[tuple[str, Callable[..., Any]]]:
    """All but the logical operators and indexing, which cel-python applies by itself."""
    yield from ((name, function) for name, function in base_functions.items() if name.isalpha())
    yield "type", lambda value: celtypes.DoubleType if isinstance(value, Decimal) else celtypes.TypeType(value)
    yield "_==_", _equal
    yield "_!=_", lambda left, right: not _equal(left, right)
    yield "_in_", _contained
    for sign, compare in {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}.items():
        yield f"_{sign}_", partial(_ordered, compare)
    for sign in "+-*/%":
        yield f"_{sign}_", partial(_computed, base_functions[f"_{sign}_"])


_FUNCTIONS = dict(_functions())
