"""Actions: functions with effects, which only the engine runs, and only once they are approved."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any, Generic, NamedTuple, NoReturn, ParamSpec, Protocol, TypeVar

from gatepost.core.graph.action_params import ActionParams
from gatepost.core.graph.invoke import takes
from gatepost.core.model import ids
from gatepost.core.model.errors import GraphError, suggest
from gatepost.core.model.policy import Policy, Risk
from gatepost.core.model.serialization import Json
from gatepost.core.model.times import point_in_time

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True)
class Call:
    """A call that has not run. `params` are JSON, with defaults and coercions applied."""

    action: Action[..., Any]
    params: dict[str, Json]
    id: str | None = None
    earliest: datetime | None = None

    def not_before(self, time: datetime | str) -> Call:
        """The same call, reviewed now and run then. The time needs a zone, and one in the past means now."""
        return replace(self, earliest=point_in_time(time))

    def with_id(self, id: str) -> Call:
        """The same call under an id of your own, such as a model's tool-call id. Its outcome has that id."""
        return replace(self, id=ids.check_label(id, "The call id"))


class Ruling(NamedTuple):
    """What rules make of one call. With `denied`, the reason, it is rejected and nobody is asked."""

    risk: Risk
    policy: Policy | None = None
    idempotent: bool = False
    denied: str | None = None


class CallRules(Protocol):
    """Rules that judge each call of an action, in place of its own risk, policy and idempotency."""

    @property
    def version(self) -> str:
        """A digest of what the action is. An approval does not hold for another."""

    @property
    def rulings(self) -> list[Ruling]:
        """What each of the rules would make of a call that it matched."""

    def apply(self, params: dict[str, Json], started_by: str | None) -> Ruling: ...


@dataclass(eq=False)
class ActionDefinition:
    """The engine's side of an action. Its decorators set `policy_fn`, `check_fn` and `preview_fn`."""

    name: str
    fn: Callable[..., Any]
    parameters: ActionParams
    risk: Risk
    timeout: timedelta | None
    idempotent: bool
    fixed_policy: Policy | None
    policy_fn: Callable[..., Any] | None = None
    check_fn: Callable[..., Any] | None = None
    preview_fn: Callable[..., Any] | None = None
    rules: CallRules | None = None


class Action(Generic[P, R]):
    """What `@action` makes of a function."""

    def __init__(self, definition: ActionDefinition) -> None:
        self.name = definition.name
        self.description = inspect.getdoc(definition.fn) or ""
        self._definition = definition

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        raise GraphError(
            f"{self.name}(...) would go around its approval. Return Result.propose({self.name}.call(...)) instead."
        )

    def __repr__(self) -> str:
        return f"<action {self.name}>"

    @property
    def schema(self) -> dict[str, Json]:
        """The JSON Schema of the parameters."""
        return self._definition.parameters.schema

    @property
    def risk(self) -> Risk | None:
        """None if rules decide it for each call."""
        return None if self._definition.rules else self._definition.risk

    def call(self, /, *args: P.args, **kwargs: P.kwargs) -> Call:
        """Build a call to propose. Parameters that do not validate are `Invalid`."""
        return Call(self, self._definition.parameters.given(args, kwargs))

    def policy(self, fn: F) -> F:
        """Decorate a function that takes parameters by name and returns a `Policy`, or None to add nothing.

        Fields that it leaves unset come from the action's `policy=`, and then from the app's.
        """
        self._refuse_second("policy", self._definition.policy_fn)
        self._refuse_unknown_names("policy", fn)
        self._definition.policy_fn = fn
        return fn

    def check(self, fn: F) -> F:
        """Decorate `fn(before, after)`, which gets the parameters as objects, and makes them editable.

        A third parameter with no default gets them as they were first proposed, whatever edits came between.
        It refuses an edit by raising `ValueError`, or by returning the reason or False.
        """
        self._refuse_second("check", self._definition.check_fn)
        if not (takes(fn, 2) or takes(fn, 3)):
            raise GraphError(
                f"The check of {self.name} must take two arguments: before and after. A third gets the first proposal."
            )
        self._definition.check_fn = fn
        return fn

    def preview(self, fn: F) -> F:
        """Decorate a function that takes parameters by name and returns blocks from `gatepost.preview`.

        It runs before a request opens, and again after an edit. If it fails, the request says so.
        """
        if self._definition.preview_fn is not None:
            raise GraphError(f"Action {self.name} has a @{self.name}.preview already. Return all blocks from one.")
        self._refuse_unknown_names("preview", fn)
        self._definition.preview_fn = fn
        return fn

    def _refuse_unknown_names(self, kind: str, fn: Callable[..., Any]) -> None:
        known = self._definition.parameters.names
        wanted = [p for p in inspect.signature(fn).parameters.values() if p.kind is not p.VAR_KEYWORD]
        for unknown in (p.name for p in wanted if p.name not in known):
            raise GraphError(
                f"The {kind} of {self.name} takes {unknown!r}, which the action does not. {suggest(unknown, known)}"
            )

    def _refuse_second(self, kind: str, first: object) -> None:
        if self._definition.rules:
            raise GraphError(f"Rules judge each call of {self.name}, so it takes no @{self.name}.{kind}. Write a rule.")
        if first is not None:
            raise GraphError(f"Action {self.name} has a @{self.name}.{kind} already. Put both rules in one function.")
