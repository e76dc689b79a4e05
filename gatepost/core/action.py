"""Actions: functions with effects, which only the engine runs, and only once they are approved."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import (
    Any,
    Concatenate,
    Generic,
    NoReturn,
    ParamSpec,
    TypeVar,
    get_origin,
    get_type_hints,
    overload,
)

from pydantic import BaseModel, ConfigDict, PydanticUserError, ValidationError, create_model

from gatepost.core import limits, names
from gatepost.core.context import Context
from gatepost.core.data import Json, check_size, dump, plain
from gatepost.core.durations import duration
from gatepost.core.errors import GraphError, Invalid, describe, suggest
from gatepost.core.policy import Policy, Risk

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True)
class Call:
    """A call that has not run. `params` are JSON, with defaults and coercions applied."""

    action: Action[..., Any]
    params: dict[str, Json]
    id: str | None = None

    def with_id(self, id: str) -> Call:
        """The same call under an id of your own, such as a model's tool-call id. Its outcome has that id."""
        return replace(self, id=names.check_label(id, "The call id"))


class Action(Generic[P, R]):
    """What `@action` makes of a function."""

    def __init__(self, fn: Callable[..., R], options: _Options) -> None:
        self.fn = fn
        self.name = _name(fn, options.name)
        self.description = inspect.getdoc(fn) or ""
        self.risk = options.risk
        self.timeout = options.timeout
        self.idempotent = options.idempotent
        self.fixed_policy = options.policy
        self.policy_fn: Callable[..., Any] | None = None
        self.check_fn: Callable[..., Any] | None = None
        self.takes_context, self._signature, self._model = _parameters(fn, self.name)

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        raise GraphError(
            f"{self.name}(...) would go around its approval. Return Result.propose({self.name}.call(...)) instead."
        )

    def __repr__(self) -> str:
        return f"<action {self.name}>"

    @property
    def schema(self) -> dict[str, Json]:
        """The JSON Schema of the parameters."""
        return self._model.model_json_schema()

    def call(self, /, *args: P.args, **kwargs: P.kwargs) -> Call:
        """Build a call to propose. Parameters that do not validate are `Invalid`."""
        try:
            given = {**self._signature.bind_partial(*args).arguments}
            if twice := given.keys() & kwargs.keys():
                raise TypeError(f"{min(twice)} is given twice")
            return Call(self, self.shown(self._model.model_validate(given | kwargs)))
        except (ValidationError, TypeError) as error:
            raise Invalid(f"The parameters of {self.name} are not valid: {describe(error)}") from None

    def policy(self, fn: F) -> F:
        """Decorate a function that takes parameters by name and returns a `Policy`, or None to add nothing.

        Fields that it leaves unset come from the action's `policy=`, and then from the app's.
        """
        wanted = [p for p in inspect.signature(fn).parameters.values() if p.kind is not p.VAR_KEYWORD]
        for unknown in (p.name for p in wanted if p.name not in self._model.model_fields and p.default is p.empty):
            raise GraphError(
                f"The policy of {self.name} takes {unknown!r}, which the action does not. "
                + suggest(unknown, self._model.model_fields)
            )
        self.policy_fn = fn
        return fn

    def check(self, fn: F) -> F:
        """Decorate `fn(before, after)`, which gets the parameters as objects, and makes them editable.

        It refuses an edit by raising `ValueError`, or by returning the reason or False.
        """
        try:
            inspect.signature(fn).bind(None, None)
        except TypeError:
            raise GraphError(f"The check of {self.name} must take two arguments: before and after.") from None
        self.check_fn = fn
        return fn

    def read(self, params: Json) -> BaseModel:
        """Stored parameters as the function takes them. Raises pydantic's `ValidationError`."""
        return self._model.model_validate_json(dump(params))

    def shown(self, values: BaseModel) -> dict[str, Json]:
        """The parameters as a reviewer sees them. They must read back as the very values that they show."""
        what = f"The call of {self.name}"
        params: dict[str, Json] = plain(_ordered(values.model_dump(round_trip=True, by_alias=True), what), what)
        check_size(len(dump(params)), limits.REQUEST_BYTES, what, "Pass a reference to large data.")
        again = self.read(params)
        for name, value in values:
            if getattr(again, name) != value and self._model.model_fields[name].annotation is not Any:
                raise Invalid(
                    f"Parameter {name!r} of {self.name} changes when it is stored as JSON and read again, so a "
                    "reviewer would not see the value that is used. Give it an exact type; take secrets from ctx.deps."
                )
        return params


def _name(fn: object, given: str | None) -> str:
    if isinstance(fn, Action) or not callable(fn):
        raise GraphError(f"@action takes a function, not {fn!r}. Name its options, as in @action(risk=Risk.HIGH).")
    name = given or getattr(fn, "__name__", None)
    if not name or not inspect.isroutine(fn):
        raise GraphError(f"@action takes a function or a method, not {fn!r}. Wrap it in one.")
    if inspect.isgeneratorfunction(fn) or inspect.isasyncgenfunction(fn):
        raise GraphError(f"Action {name} is a generator, so calling it would do nothing. Return its result instead.")
    return name


def _ordered(value: object, what: str) -> object:
    """Sets are sorted, since their own order differs from one process to the next."""
    if isinstance(value, set | frozenset):
        return sorted((plain(item, what) for item in value), key=dump)
    if isinstance(value, dict):
        return {key: _ordered(item, what) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_ordered(item, what) for item in value]
    return value


def _parameters(fn: Callable[..., Any], name: str) -> tuple[bool, inspect.Signature, type[BaseModel]]:
    try:
        hints = get_type_hints(fn, include_extras=True)
    except NameError as error:
        raise GraphError(f"A type of action {name} cannot be found: {error}. Define it at module level.") from None
    found = list(inspect.signature(fn).parameters.values())
    first = hints.get(found[0].name) if found else None
    takes_context = Context in (first, get_origin(first))
    found = found[takes_context:]
    for each in found:
        if each.kind not in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY) or each.name.startswith("_"):
            raise GraphError(f"Action {name} takes '{each}', which a reviewer could not see. Give it a plain name.")
    fields: Any = {p.name: (hints.get(p.name, Any), ... if p.default is p.empty else p.default) for p in found}
    config = ConfigDict(extra="forbid", validate_default=True, protected_namespaces=())
    try:
        with warnings.catch_warnings(action="ignore"):  # a parameter may be called `schema` or `json`
            model = create_model(name, __config__=config, **fields)
        model.model_json_schema()
    except PydanticUserError as error:
        raise GraphError(
            f"A parameter of action {name} is not JSON: {error.message.splitlines()[0][:200]} "
            "Take clients and connections from ctx.deps, through a first parameter of type Context."
        ) from None
    return takes_context, inspect.Signature(found), model


@dataclass(frozen=True)
class _Options:
    risk: Risk
    policy: Policy | None
    name: str | None
    timeout: timedelta | None
    idempotent: bool

    @overload
    def __call__(self, fn: Callable[Concatenate[Context[Any], P], R]) -> Action[P, R]: ...
    @overload
    def __call__(self, fn: Callable[P, R]) -> Action[P, R]: ...
    def __call__(self, fn: Callable[..., R]) -> Action[..., R]:
        return Action(fn, self)


@overload
def action(fn: Callable[Concatenate[Context[Any], P], R], /) -> Action[P, R]: ...
@overload
def action(fn: Callable[P, R], /) -> Action[P, R]: ...
@overload
def action(
    *,
    risk: Risk | str = ...,
    policy: Policy | None = ...,
    name: str | None = ...,
    timeout: timedelta | None = ...,
    idempotent: bool = ...,
) -> _Options: ...
def action(
    fn: Callable[..., Any] | None = None,
    /,
    *,
    risk: Risk | str = Risk.MEDIUM,
    policy: Policy | None = None,
    name: str | None = None,
    timeout: timedelta | None = None,
    idempotent: bool = False,
) -> object:
    """Make a function an action. A first parameter of type `Context` is filled in, and not shown to reviewers.

    An `idempotent` action is retried under the same `ctx.key`; any other is tried once per approval.
    """
    try:
        level = Risk(risk)
    except ValueError:
        raise GraphError(f"There is no risk {risk!r}. {suggest(str(risk), Risk)}") from None
    if policy is not None and not isinstance(policy, Policy):
        raise GraphError("policy= takes a Policy. To compute one, decorate a function with @<action>.policy.")
    if not isinstance(idempotent, bool):
        raise GraphError(f"idempotent= takes True or False, not {idempotent!r}.")
    options = _Options(level, policy, name, None if timeout is None else duration(timeout), idempotent)
    return options if fn is None else Action(fn, options)
