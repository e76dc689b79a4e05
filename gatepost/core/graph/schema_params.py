"""Parameters that a JSON Schema describes. They pass unchanged: nothing is converted, and no default is filled in."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, islice
from types import SimpleNamespace
from typing import Any, NamedTuple

from referencing import Registry, Resource
from referencing.jsonschema import DRAFT202012

from gatepost.core.graph.action_params import InvalidParams, Params
from gatepost.core.graph.timed_validator import SECONDS, matches, time_limit, timed_validator
from gatepost.core.model import limits
from gatepost.core.model.equality import same
from gatepost.core.model.errors import Invalid, clip, describe, suggest
from gatepost.core.model.serialization import Json, check_size, dump, plain

_FOR_OTHER_KEYS = ("additionalProperties", "unevaluatedProperties")


class SchemaParams:
    """`ActionParams` by jsonschema, and stricter: a key that the schema neither names nor expressly allows is refused.

    Whoever takes the parameters may ignore such a key, while a reviewer takes it to mean something.
    """

    takes_context = False

    def __init__(self, schema: dict[str, Json], action: str) -> None:
        self.schema, self._action = schema, action
        self.names = list(named) if isinstance(named := schema.get("properties"), dict) else []

    def given(self, args: Sequence[object], kwargs: Mapping[str, object]) -> Params:
        if args:
            raise Invalid(f"{self._action} takes its parameters by name.")
        try:
            return self.validated(dict(kwargs))
        except InvalidParams as error:
            raise Invalid(f"The parameters of {self._action} are not valid: {error}") from None

    def validated(self, params: Json) -> Params:
        what = f"The call of {self._action}"
        values: Params = plain(params, what)
        check_size(len(dump(values)), limits.PARAMS_BYTES, what, "Pass a reference to large data.")
        if not isinstance(values, dict):
            raise InvalidParams({"": "they must be a map"})
        errors: dict[str, str] = {}
        try:
            with time_limit():
                for path, text in islice(self._errors(values), 20):
                    errors[path] = f"{errors[path]}; {text}" if path in errors else text
        except TimeoutError:
            errors[""] = f"checking them against the schema takes more than {SECONDS:g} seconds"
        except Exception as error:  # the schema is somebody else's, and can be wrong in any way
            raise Invalid(f"The schema of {self._action} cannot be used: {clip(describe(error), 300)}") from None
        if errors:
            raise InvalidParams(errors)
        return values

    def edited(self, params: Params, changes: Params) -> Params:
        changed = {key: value for key, value in changes.items() if key not in params or not same(params[key], value)}
        return self.validated(params | changed)

    def arguments(self, params: Json) -> dict[str, object]:
        return dict(params)

    def read(self, params: Json) -> object:
        return SimpleNamespace(**params)

    @cached_property
    def _validator(self) -> Any:
        return timed_validator(self.schema)

    def _errors(self, values: Params) -> Iterator[tuple[str, str]]:
        wrong = ((tuple(each.absolute_path), each.message) for each in self._validator.iter_errors(values))
        resolver = Registry().resolver_with_root(Resource.from_contents(self.schema, DRAFT202012))
        for path, text in chain(wrong, self._unnamed(values, [_Subschema(self.schema, resolver)], ())):
            yield clip(".".join(map(str, path)), 100), clip(text, 300)

    def _unnamed(
        self, value: Json, described: list["_Subschema"], path: tuple[str | int, ...]
    ) -> Iterator[tuple[tuple[str | int, ...], str]]:
        """The keys, at any depth, that are refused. Below the top, an object that names no key at all takes any."""
        if not isinstance(value, dict | list):
            return
        parts = [part for each in described for part in self._applying(each, value)]
        if isinstance(value, list):
            for index, item in enumerate(value):
                yield from self._unnamed(item, [each for part in parts for each in part.of_item(index)], (*path, index))
            return
        names = [name for part in parts for name in part.schema.get("properties", ())]
        for key, item in value.items():
            if inner := [each for part in parts for each in part.of_key(key)]:
                yield from self._unnamed(item, inner, (*path, key))
            elif names or not path:
                yield (*path, key), f"there is no such parameter. {suggest(key, names)}"

    def _applying(self, part: "_Subschema", value: Json) -> Iterator["_Subschema"]:
        """The schema, and those that it refers to or combines, as far as they hold for this value."""
        schema = part.schema
        if not isinstance(schema, dict):
            return
        yield part
        if "$ref" in schema:
            target = part.resolver.lookup(schema["$ref"])
            yield from self._applying(_Subschema(target.contents, target.resolver), value)
        inner = [*schema.get("allOf", ())]
        inner += [each for each in (*schema.get("anyOf", ()), *schema.get("oneOf", ())) if self._fits(value, each)]
        if "if" in schema:
            inner += [schema["if"], schema.get("then")] if self._fits(value, schema["if"]) else [schema.get("else")]
        inner += [each for key, each in schema.get("dependentSchemas", {}).items() if key in value]
        for each in inner:
            yield from self._applying(_Subschema(each, part.resolver), value)

    def _fits(self, value: Json, schema: Json) -> bool:
        return bool(self._validator.evolve(schema=schema).is_valid(value))


class _Subschema(NamedTuple):
    schema: Json
    resolver: Any

    def of_key(self, key: str) -> list["_Subschema"]:
        """The schemas of the value under a key. There are none if the key is neither named nor allowed."""
        schema = self.schema
        found = [each for pattern, each in schema.get("patternProperties", {}).items() if matches(pattern, key)]
        if key in schema.get("properties", ()):
            found.append(schema["properties"][key])
        found = found or [schema[word] for word in _FOR_OTHER_KEYS if schema.get(word, False) is not False]
        if not found and key in schema.get("required", ()):
            found = [True]
        return [_Subschema(each, self.resolver) for each in found]

    def of_item(self, index: int) -> list["_Subschema"]:
        first, rest = self.schema.get("prefixItems", []), self.schema.get("items")
        if isinstance(rest, list):  # how drafts before 2020-12 write it
            first, rest = rest, self.schema.get("additionalItems")
        return [_Subschema(first[index] if index < len(first) else rest, self.resolver)]
