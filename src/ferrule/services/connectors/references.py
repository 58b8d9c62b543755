"""An OpenAPI document's schemas as plain JSON Schema. Only a `$ref` into the document itself is followed."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from ferrule.services.connectors.manifest import snake_case

DEFS = "#/$defs/"
MAX_HOPS = 32

_ONE = ("items", "additionalProperties", "not", "contains", "propertyNames", "if", "then", "else")
_LISTED = ("allOf", "anyOf", "oneOf", "prefixItems")
_NAMED = ("properties", "patternProperties", "dependentSchemas")
_DROPPED = {
    *("example", "examples", "xml", "externalDocs", "discriminator", "nullable", "readOnly", "writeOnly"),
    *("$id", "$schema", "$defs", "definitions"),
}

Fields = tuple[dict[str, Any], list[str]]
"""The properties that a request can have, and the required ones."""


class Unsupported(ValueError):
    """Why an operation of the document is left out."""


class References:
    def __init__(self, document: dict[str, Any]) -> None:
        self._document = document
        self._names: dict[str, str] = {}
        self._known_fields: dict[str, Fields | None] = {}
        self.schemas: dict[str, Any] = {}

    def follow(self, node: Any) -> Any:
        for _ in range(MAX_HOPS):
            if not isinstance(node, dict) or "$ref" not in node:
                return node
            node = self._target(node["$ref"]) | {key: each for key, each in node.items() if key != "$ref"}
        raise Unsupported("its $ref goes round in a circle")

    def schema(self, node: Any) -> Any:
        """As a request sees it. What it refers to is added to `schemas`."""
        known = len(self._names)
        try:
            converted = self._converted(node)
            while pending := [(ref, name) for ref, name in self._names.items() if name not in self.schemas]:
                for ref, name in pending:
                    self.schemas[name] = self._converted(self._target(ref))
        except Exception:  # so that another operation which needs the same ones fails alike
            for ref in list(self._names)[known:]:
                self.schemas.pop(self._names.pop(ref), None)
            raise
        return converted

    def fields(self, node: Any) -> Fields | None:
        """None unless they are all that there is to the schema."""
        if not isinstance(node, dict) or "$ref" not in node:
            return self._fields(node)
        # Schemas that each name the next twice would otherwise take exponential time.
        if (key := repr(node)) not in self._known_fields:
            self._known_fields[key] = self._fields(node)
        return self._known_fields[key]

    def _fields(self, node: Any) -> Fields | None:
        node = self.follow(node)
        if not isinstance(node, dict) or node.get("type", "object") != "object":
            return None
        if node.keys() & {"oneOf", "anyOf", "patternProperties"} or node.get("additionalProperties"):
            return None
        properties, required = dict(node.get("properties") or {}), _required(node)
        for part in map(self.fields, node.get("allOf") or ()):
            if part is None:
                return None
            properties, required = part[0] | properties, list(dict.fromkeys(part[1] + required))
        return {name: each for name, each in properties.items() if not self._read_only(each)}, required

    def _converted(self, node: Any) -> Any:
        if not isinstance(node, dict):
            return node if isinstance(node, bool) else {}
        made = {key: each for key, each in node.items() if key not in _DROPPED and not key.startswith("x-")}
        if "$ref" in made:
            made["$ref"] = DEFS + self._name(made["$ref"])
        for key in made.keys() & _ONE:
            made[key] = self._converted(made[key])
        for key in made.keys() & _LISTED:
            made[key] = [self._converted(each) for each in made[key]]
        for key in made.keys() & _NAMED:
            made[key] = {name: self._converted(each) for name, each in (made[key] or {}).items()}
        if "required" in made:
            properties = node.get("properties") or {}
            made["required"] = [each for each in _required(node) if not self._read_only(properties.get(each))]
        for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
            if isinstance(made.get(exclusive), bool) and made.pop(exclusive) and bound in made:
                made[exclusive] = made.pop(bound)
        return _nullable(made) if node.get("nullable") is True else made

    def _read_only(self, node: Any) -> bool:
        return isinstance(node := self.follow(node), dict) and node.get("readOnly") is True

    def _name(self, ref: str) -> str:
        if ref not in self._names:
            self._target(ref)
            name = snake_case(ref.rpartition("/")[2]).title().replace("_", "") or "Schema"
            self._names[ref] = f"{name}{len(self._names)}" if name in self._names.values() else name
        return self._names[ref]

    def _target(self, ref: Any) -> dict[str, Any]:
        if not isinstance(ref, str) or not ref.startswith("#/"):
            raise Unsupported(f"its $ref {ref!s:.100} is outside the document, and is never fetched")
        node: Any = self._document
        try:
            for step in unquote(ref[2:]).split("/"):
                node = node[
                    int(step) if isinstance(node, list) else step.replace("~1", "/").replace("~0", "~")
                ]
        except (LookupError, TypeError, ValueError):
            raise Unsupported(f"its $ref {ref[:100]} points at nothing") from None
        return node if isinstance(node, dict) else {}


def references_in(node: Any) -> Iterator[str]:
    if isinstance(node, dict):
        if isinstance(ref := node.get("$ref"), str):
            yield ref
        node = list(node.values())
    for each in node if isinstance(node, list) else ():
        yield from references_in(each)


def _required(node: dict[str, Any]) -> list[str]:
    required = node.get("required")
    return list(dict.fromkeys(required)) if isinstance(required, list) else []


def _nullable(schema: dict[str, Any]) -> dict[str, Any]:
    if isinstance(schema.get("type"), str) and not schema.keys() & {"enum", "$ref", *_LISTED}:
        return schema | {"type": [schema["type"], "null"]}
    notes = {key: schema.pop(key) for key in ("description", "default") if key in schema}
    return notes | {"anyOf": [schema, {"type": "null"}]}
