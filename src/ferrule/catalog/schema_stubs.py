"""Python spellings for the JSON Schema of an operation that was not written in Python."""

from __future__ import annotations

import keyword
import re
from collections.abc import Collection
from typing import Any
from urllib.parse import unquote

from ferrule.catalog.problems import clipped
from ferrule.catalog.stubs import MAX_DEFAULT_CHARS, block, docstring_lines

MAX_DEPTH = 12
MAX_STEPS = 200
MAX_CLASSES = 100
MAX_CHOICES = 50

_SIMPLE = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
_LIMITS = {"exclusiveMinimum": ">", "minimum": ">=", "exclusiveMaximum": "<", "maximum": "<="}
_LIMITS |= {"format": "format", "pattern": "matches"}


class SchemaTypes:
    """Spells schemas as annotations. Each object with properties becomes a named TypedDict, once.

    Schemas come from other people's servers, so any part may be malformed or refer to itself.
    """

    def __init__(self) -> None:
        self._named: list[tuple[str, dict[str, Any], Any]] = []
        self._steps = 0

    def parameters(self, schema: Any) -> tuple[list[str], list[str]]:
        """The parameters of a `def`, required ones first, and a remark on each that has one."""
        root, schema = schema, _followed(schema, schema)
        required, optional, remarks = [], [], []
        spelt = parameter_names(_properties(schema))
        for name, entry in _properties(schema).items():
            written = f"{spelt[name]}: {self.text(entry, root, name)}"
            if name in _listed(schema, "required"):
                required.append(written)
            else:
                optional.append(f"{written} = {_default(entry)}")
            if remark := _remark(entry):
                remarks.append(f"{spelt[name]}: {remark}")
        further = ["**kwargs"] if isinstance(schema, dict) and schema.get("additionalProperties") else []
        return [*required, *optional, *further], remarks

    def text(self, schema: Any, root: Any, hint: str) -> str:
        """The annotation for a part of the schema `root`. `hint` names it if it needs a class."""
        self._steps = 0
        return self._text(schema, root, hint, 0)

    def classes(self) -> list[str]:
        """The TypedDicts that the annotations so far have named, and those that they name."""
        blocks = []
        for name, schema, root in self._named:
            lines = docstring_lines(str(schema.get("description", "")), concise=True)
            for field, entry in _properties(schema).items():
                text = self.text(entry, root, field)
                text = text if field in _listed(schema, "required") else f"NotRequired[{text}]"
                lines.append(f"{field}: {text}" + (f"  # {remark}" if (remark := _remark(entry)) else ""))
            blocks.append(block(f"class {name}(TypedDict)", lines))
        return blocks

    def _text(self, schema: Any, root: Any, hint: str, depth: int) -> str:
        # References let a small schema stand for an endless or exponentially large type.
        self._steps += 1
        if not isinstance(schema, dict) or depth > MAX_DEPTH or self._steps > MAX_STEPS:
            return "Any"
        if isinstance(reference := schema.get("$ref"), str):
            name = reference.rpartition("/")[2].strip("#") or "Arguments"
            return self._text(_target(reference, root), root, name, depth + 1)
        if choices := [schema["const"]] if "const" in schema else _listed(schema, "enum"):
            listed = [clipped(repr(each), 80) for each in choices[:MAX_CHOICES]]
            return f"Literal[{', '.join(listed + ['...'] * (len(choices) > MAX_CHOICES))}]"
        if _properties(schema):
            return self._class_name(schema, root, str(schema.get("title", hint)))
        options = _listed(schema, "anyOf") or _listed(schema, "oneOf") or _listed(schema, "allOf")[:1]
        if options := options or [{**schema, "type": each} for each in _listed(schema, "type")]:
            texts = dict.fromkeys(self._text(each, root, hint, depth + 1) for each in options)
            return "Any" if "Any" in texts else " | ".join(texts)
        return self._container(schema, root, hint, depth + 1)

    def _container(self, schema: dict[str, Any], root: Any, hint: str, depth: int) -> str:
        kind = str(schema.get("type"))
        if kind == "array" and (items := _listed(schema, "prefixItems")):
            return f"tuple[{', '.join(self._text(each, root, hint, depth) for each in items)}]"
        if kind == "array":
            return f"list[{self._text(schema.get('items'), root, f'{hint} item', depth)}]"
        if kind == "object":
            values = self._text(schema.get("additionalProperties"), root, f"{hint} value", depth)
            return f"dict[str, {values}]"
        return _SIMPLE.get(kind, "Any")

    def _class_name(self, schema: dict[str, Any], root: Any, hint: str) -> str:
        for name, known, known_root in self._named:
            if known == schema and known_root.get("$defs") == root.get("$defs"):
                return name
        if len(self._named) >= MAX_CLASSES:
            return "dict[str, Any]"
        name = "".join(word[0].upper() + word[1:] for word in re.findall(r"[^\W_]+", hint[:60])) or "Item"
        if any(name == taken for taken, _, _ in self._named):
            name += f"_{len(self._named) + 1}"
        self._named.append((name, schema, root))
        return name


def parameter_names(names: Collection[str]) -> dict[str, str]:
    """What Python code calls each property. One that is a usable name already keeps it."""

    def is_usable(name: str) -> bool:
        return name.isidentifier() and not keyword.iskeyword(name) and name != "self"

    spelt = {name: name for name in names if is_usable(name)}
    taken = set(spelt)
    for name in sorted(set(names) - taken):
        word = re.sub(r"\W", "_", name, flags=re.ASCII)
        word = word if word.isidentifier() else f"_{word}"
        while word in taken or not is_usable(word):
            word += "_"
        taken.add(word)
        spelt[name] = word
    return spelt


def is_nullable(schema: Any, root: Any, depth: int = 0) -> bool:
    """Whether a part of the schema `root` names null among its values."""
    schema = _followed(schema, root)
    if not isinstance(schema, dict):
        return False
    if "null" in (schema.get("type"), *_listed(schema, "type")) or None in _listed(schema, "enum"):
        return True
    options = _listed(schema, "anyOf") + _listed(schema, "oneOf")
    return depth < 2 and any(is_nullable(each, root, depth + 1) for each in options[:MAX_CHOICES])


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
