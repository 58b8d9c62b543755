"""Python spellings for the JSON Schema of an operation that was not written in Python."""

from __future__ import annotations

import json
import re
from typing import Any
from urllib.parse import unquote

from ferrule.catalog.problems import clipped
from ferrule.catalog.stubs import MAX_DEFAULT_CHARS, block, docstring_lines

MAX_DEPTH = 12
MAX_CLASSES = 50
MAX_CHOICES = 50

_SIMPLE = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
_LIMITS = {"exclusiveMinimum": ">", "minimum": ">=", "exclusiveMaximum": "<", "maximum": "<="}
_LIMITS |= {"format": "format", "pattern": "matches"}


class SchemaTypes:
    """Spells schemas as annotations. Each object with properties becomes a named TypedDict, once.

    Schemas come from other people's servers, so any part may be malformed or refer to itself.
    """

    def __init__(self) -> None:
        self.classes: dict[str, str] = {}
        self._names: dict[tuple[str, str], str] = {}

    def parameters(self, schema: Any) -> tuple[list[str], list[str]]:
        """The parameters of a `def`, required ones first, and a remark on each that has one."""
        root, schema = schema, _followed(schema, schema)
        required, optional, remarks = [], [], []
        for name, entry in _properties(schema).items():
            written = f"{name}: {self.text(entry, root, name)}"
            if name in _listed(schema, "required"):
                required.append(written)
            else:
                optional.append(f"{written} = {_default(entry)}")
            if remark := _remark(entry):
                remarks.append(f"{name}: {remark}")
        further = ["**kwargs"] if isinstance(schema, dict) and schema.get("additionalProperties") else []
        return [*required, *optional, *further], remarks

    def text(self, schema: Any, root: Any, hint: str, inside: tuple[int, ...] = ()) -> str:
        if not isinstance(schema, dict) or len(inside) > MAX_DEPTH or id(schema) in inside:
            return "Any"
        inside = (*inside, id(schema))
        if isinstance(reference := schema.get("$ref"), str):
            name = reference.rpartition("/")[2].strip("#") or "Arguments"
            target = _target(reference, root)
            if _properties(target):
                return self._class(target, root, name, inside)
            return self.text(target, root, name, inside)
        if choices := [schema["const"]] if "const" in schema else _listed(schema, "enum"):
            listed = [clipped(repr(each), 80) for each in choices[:MAX_CHOICES]]
            return f"Literal[{', '.join(listed + ['...'] * (len(choices) > MAX_CHOICES))}]"
        if _properties(schema):
            return self._class(schema, root, str(schema.get("title", hint)), inside)
        options = _listed(schema, "anyOf") or _listed(schema, "oneOf") or _listed(schema, "allOf")[:1]
        options = options or [{**schema, "type": each} for each in _listed(schema, "type")]
        if options:
            # Unions of unions by reference would otherwise multiply at each level.
            shown = options[: max(2, MAX_CHOICES >> len(inside))]
            texts = dict.fromkeys(self.text(each, root, hint, inside) for each in shown)
            return "Any" if "Any" in texts or len(shown) < len(options) else " | ".join(texts)
        return self._container(schema, root, hint, inside)

    def _container(self, schema: dict[str, Any], root: Any, hint: str, inside: tuple[int, ...]) -> str:
        kind = str(schema.get("type"))
        if kind == "array" and (items := _listed(schema, "prefixItems")):
            return f"tuple[{', '.join(self.text(each, root, hint, inside) for each in items)}]"
        if kind == "array":
            return f"list[{self.text(schema.get('items'), root, f'{hint} item', inside)}]"
        if kind == "object":
            return (
                f"dict[str, {self.text(schema.get('additionalProperties'), root, f'{hint} value', inside)}]"
            )
        return _SIMPLE.get(kind, "Any")

    def _class(self, schema: dict[str, Any], root: Any, hint: str, inside: tuple[int, ...]) -> str:
        words = re.findall(r"[^\W_]+", hint[:60])
        base = "".join(word[0].upper() + word[1:] for word in words) or "Item"
        key = (base, json.dumps(schema, default=str))
        if key in self._names:
            return self._names[key]
        if len(self.classes) >= MAX_CLASSES:
            return "dict[str, Any]"
        name = self._names[key] = base if base not in self.classes else f"{base}{len(self.classes) + 1}"
        self.classes[name] = ""
        lines = docstring_lines(str(schema.get("description", "")), concise=True)
        for field, entry in _properties(schema).items():
            text = self.text(entry, root, field, inside)
            text = text if field in _listed(schema, "required") else f"NotRequired[{text}]"
            lines.append(f"{field}: {text}" + (f"  # {remark}" if (remark := _remark(entry)) else ""))
        self.classes[name] = block(f"class {name}(TypedDict)", lines)
        return name


def _properties(schema: Any) -> dict[str, Any]:
    found = schema.get("properties") if isinstance(schema, dict) else None
    return found if isinstance(found, dict) else {}


def _listed(schema: Any, key: str) -> list[Any]:
    found = schema.get(key) if isinstance(schema, dict) else None
    return found if isinstance(found, list) else []


def _followed(schema: Any, root: Any) -> Any:
    reference = schema.get("$ref") if isinstance(schema, dict) else None
    return _target(reference, root) if isinstance(reference, str) else schema


def _target(reference: str, root: Any) -> Any:
    """What a local reference points at. A remote one is never fetched."""
    found = root if reference.startswith("#") else None
    for step in reference.split("/")[1:]:
        key = unquote(step).replace("~1", "/").replace("~0", "~")
        found = found.get(key) if isinstance(found, dict) else None
    return found


def _default(entry: Any) -> str:
    text = repr(entry["default"]) if isinstance(entry, dict) and "default" in entry else "..."
    return text if len(text) <= MAX_DEFAULT_CHARS else "..."


def _remark(entry: Any) -> str:
    if not isinstance(entry, dict):
        return ""
    limits = [f"{sign} {entry[key]}" for key, sign in _LIMITS.items() if key in entry]
    return " ".join("; ".join(filter(None, [str(entry.get("description") or ""), *limits])).split())
