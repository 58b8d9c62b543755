"""The signature of a tool that is described by somebody else's JSON Schema."""

from __future__ import annotations

import difflib
import json
import math
from collections.abc import Mapping, Sequence
from decimal import Decimal
from functools import cached_property
from itertools import islice
from typing import Any

from ferrule.catalog.schema_stubs import is_nullable, parameter_names
from ferrule.core.errors import InvalidCall, nearest
from ferrule.core.records import is_secret
from ferrule.core.secrets import remember, scrub
from ferrule.core.texts import encodable

MAX_PROBLEMS = 5
MAX_DEPTH = 100
_WIDENING = {"additionalProperties", "patternProperties", "allOf", "anyOf", "oneOf", "if", "$ref"}


class SchemaSignature:
    output_schema: dict[str, Any] | None = None
    """A server's output schema describes `.structured`, and not what the call returns."""
    secret_parameters: frozenset[str] = frozenset()

    def __init__(self, schema: dict[str, Any]) -> None:
        self.input_schema = schema
        properties, required = schema.get("properties"), schema.get("required")
        self._required = (
            [each for each in required if isinstance(each, str)] if isinstance(required, list) else []
        )
        self._properties = properties if isinstance(properties, dict) else {}
        # The order in which `doc` shows them.
        self._names = sorted(self._properties, key=lambda name: name not in self._required)

    def bind(self, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        if len(args) > len(self._names):
            raise InvalidCall(f"{name} takes at most {len(self._names)} arguments, got {len(args)}")
        named = dict(zip(self._names, args, strict=False))
        for key, value in kwargs.items():
            if (original := self._originals.get(key, key)) in named:
                raise InvalidCall(f"{name}: {original} was given twice")
            named[original] = value
        return named

    def validate(self, name: str, supplied: Mapping[str, Any]) -> dict[str, Any]:
        """`None` means "not given", unless it is required or nullable. Defaults are left to the server."""
        given = {key: value for key, value in supplied.items() if value is not None or self._takes_null(key)}
        try:
            arguments: dict[str, Any] = _as_json(given, 0)
        except (TypeError, ValueError) as error:
            raise InvalidCall(f"{name}: the arguments must be JSON data: {error}") from None
        if not self._validator.is_valid(plain := revealed(arguments)):
            problems = (self._problem(each, given) for each in self._validator.iter_errors(plain))
            raise InvalidCall(scrub(f"{name}: " + "; ".join(islice(problems, MAX_PROBLEMS))))
        self._refuse_misspelt(name, given)
        return arguments

    def unbind(self, arguments: Mapping[str, Any]) -> tuple[Sequence[Any], Mapping[str, Any]]:
        return (), arguments

    @cached_property
    def _originals(self) -> dict[str, str]:
        return {spelt: name for name, spelt in parameter_names(self._names).items()}

    def _takes_null(self, key: str) -> bool:
        return key in self._required or is_nullable(self._properties.get(key), self.input_schema)

    def _refuse_misspelt(self, name: str, given: Mapping[str, Any]) -> None:
        """Most schemas say nothing of other names, and their servers ignore them: `dryrun=True` would run."""
        strays = [key for key in given if key not in self._properties and key not in self._required]
        if not strays or self.input_schema.keys() & _WIDENING:
            return
        unused = [spelt for spelt, original in self._originals.items() if original not in given]
        for key in strays:
            if meant := difflib.get_close_matches(key[:200], unused, n=1, cutoff=0.75):
                raise InvalidCall(f"{name} has no parameter {key[:100]}; did you mean {meant[0]}?")

    @cached_property
    def _validator(self) -> Any:
        import jsonschema_rs

        try:
            # Whatever a remote `$ref` names counts as "anything", and is never fetched.
            return jsonschema_rs.validator_for(
                self.input_schema, retriever=lambda _: {}, validate_formats=False
            )
        except (ValueError, jsonschema_rs.ReferencingError):
            # Many servers publish schemas with small mistakes, and check their arguments themselves.
            return jsonschema_rs.validator_for({"required": sorted(set(map(encodable, self._required)))})

    def _problem(self, error: Any, given: Mapping[str, Any]) -> str:
        where = ".".join(map(str, error.instance_path))
        message = (
            error.message if len(error.message) < 300 else f"{error.message[:150]}…{error.message[-150:]}"
        )
        if where:
            return f"{where}: {message}"
        strays = (nearest(key, self._originals) for key in given if key not in self._names)
        return f"{message}{next(filter(None, strays), '')}"


def revealed(value: Any) -> Any:
    """Validated arguments as they go to the server. Until then a secret stays one, for the journal."""
    if isinstance(value, dict):
        return {key: revealed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [revealed(item) for item in value]
    return value.get_secret_value() if is_secret(value) else value


def _as_json(value: Any, depth: int) -> Any:
    if depth > MAX_DEPTH:
        raise ValueError(f"they are nested more than {MAX_DEPTH} deep")
    if isinstance(value, str):
        value.encode()  # half a surrogate pair cannot be sent
        return str.__str__(value)
    if value is None or type(value) in (int, bool):
        return value
    if isinstance(value, float | Decimal):
        if not math.isfinite(value):
            raise ValueError(f"{value} is not a JSON number")
        return json.loads(str(value)) if isinstance(value, Decimal) else float(value)
    if isinstance(value, Mapping):
        return {_as_json(str(key), depth): _as_json(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(item, depth + 1) for item in value]
    if is_secret(value) and isinstance(plain := value.get_secret_value(), str):
        remember(plain)
        return value
    from pydantic_core import to_jsonable_python

    if hasattr(value, "model_dump"):
        return _as_json(value.model_dump(by_alias=True), depth + 1)
    return _as_json(to_jsonable_python(value), depth + 1)
