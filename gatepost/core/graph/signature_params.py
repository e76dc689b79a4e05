"""A function's parameters: read from its signature, validated, and stored as the JSON that a reviewer sees."""

import inspect
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, get_origin, get_type_hints

from pydantic import BaseModel, ConfigDict, PydanticUserError, ValidationError, create_model

from gatepost.core.graph.action_params import InvalidParams, Params
from gatepost.core.graph.edit_validation import unintended_changes
from gatepost.core.model import limits
from gatepost.core.model.equality import same
from gatepost.core.model.errors import GraphError, Invalid, describe, field_errors
from gatepost.core.model.guesses import guesses
from gatepost.core.model.serialization import Json, check_size, dump, plain


class SignatureParams:
    """`ActionParams` by pydantic. A first parameter of the `injected` type is not one of them."""

    def __init__(self, fn: Callable[..., Any], action: str, *, injected: type) -> None:
        self._action = action
        self.takes_context, self._signature, self._model = _parameters(fn, action, injected)
        self.names = list(self._model.model_fields)

    @property
    def schema(self) -> dict[str, Json]:
        return self._model.model_json_schema()

    def given(self, args: Sequence[object], kwargs: Mapping[str, object]) -> Params:
        try:
            by_place = self._signature.bind_partial(*args).arguments
            if twice := by_place.keys() & kwargs.keys():
                raise TypeError(f"{min(twice)} is given twice")
            return self._shown(self._model.model_validate({**by_place, **kwargs}))
        except (ValidationError, InvalidParams, TypeError) as error:
            raise Invalid(f"The parameters of {self._action} are not valid: {describe(error)}") from None

    def validated(self, params: Json) -> Params:
        return self._shown(self.read(params))

    def edited(self, params: Params, changes: Params) -> Params:
        after, before = self.read(params | changes), self.read(params)
        if errors := unintended_changes(before, params, after, changes) or guesses(changes, after):
            raise InvalidParams(errors)
        return self._shown(after) | {key: params[key] for key in _same_keys(before, after) if key in params}

    def arguments(self, params: Json) -> dict[str, object]:
        # Not dict(values), which would take a parameter named `keys` for the method of a map.
        return dict(iter(self.read(params)))

    def read(self, params: Json) -> BaseModel:
        try:
            return self._model.model_validate_json(dump(params))
        except ValidationError as error:
            raise InvalidParams(field_errors(error)) from None

    def _shown(self, values: BaseModel) -> Params:
        """The parameters as a reviewer sees them. They must read back as the very values that they show."""
        what = f"The call of {self._action}"
        params: dict[str, Json] = plain(_ordered(values.model_dump(round_trip=True, by_alias=True), what), what)
        check_size(len(dump(params)), limits.PARAMS_BYTES, what, "Pass a reference to large data.")
        again = self.read(params)
        for name, value in values:
            if self._model.model_fields[name].annotation is Any:
                plain(value, f"Parameter {name!r} of {self._action}")  # the dump above hides what a model drops
            elif not same(getattr(again, name), value):
                raise Invalid(
                    f"Parameter {name!r} of {self._action} changes when it is stored as JSON and read again, "
                    "so a reviewer would not see the value that is used. "
                    "Give it an exact type; take secrets from ctx.deps."
                )
        return params


def _same_keys(before: BaseModel, after: BaseModel) -> list[str]:
    fields = type(before).model_fields.items()
    return [field.alias or name for name, field in fields if same(getattr(before, name), getattr(after, name))]


def _ordered(value: object, what: str) -> object:
    """Sets are sorted, since their own order differs from one process to the next."""
    if isinstance(value, set | frozenset):
        return sorted((plain(item, what) for item in value), key=dump)
    if isinstance(value, dict):
        return {key: _ordered(item, what) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_ordered(item, what) for item in value]
    return value


def _parameters(fn: Callable[..., Any], name: str, injected: type) -> tuple[bool, inspect.Signature, type[BaseModel]]:
    try:
        hints = get_type_hints(fn, include_extras=True)
    except NameError as error:
        raise GraphError(f"A type of action {name} cannot be found: {error}. Define it at module level.") from None
    found = list(inspect.signature(fn).parameters.values())
    first = hints.get(found[0].name) if found else None
    takes_context = injected in (first, get_origin(first))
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
