"""Front matter as people write it: YAML where it is YAML, and otherwise key by key.

Every scalar stays text, so `name: 007` and `version: 1.10` mean what they say, and no tag builds an object.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

MAX_CHARACTERS = 64 * 1024
MAX_DEPTH = 20
MAX_VALUES = 10_000
NOT_YAML = "the front matter is not valid YAML"

_OPENING = re.compile(r"[\s\ufeff]*+-{3,}[^\S\n]*(?:\n|\Z)")
_CLOSING = re.compile(r"^(?:-{3,}|\.\.\.)[^\S\n]*$", re.M)
_KEY = re.compile(r"""["']?(\w[\w.-]*+)["']?[^\S\n]*+[:\uff1a](?!//)(.*)""")
_HEADING = re.compile(r"\n\n#{1,6} .*\n\n(?![\w-]+:|[\s#]|\Z)")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_QUOTES = {'"': '"', "'": "'", "\u201c": "\u201d", "\u2018": "\u2019"}
# YAML would read `[branch]` as a list, and `Use when: asked` on a line of its own as a map.
_TEXT_KEYS = ("name", "description", "argument-hint", "compatibility", "license")


@dataclass(frozen=True, slots=True)
class FrontMatter:
    values: dict[str, Any]
    warnings: tuple[str, ...]


def split(text: str) -> tuple[str | None, str]:
    """The front matter, if there is any, and the body. Raises `ValueError`."""
    if not (opening := _OPENING.match(text)):
        return None, text
    closing = _CLOSING.search(text, opening.end())
    head = text[opening.end() : closing.start() if closing else None]
    if len(head) > MAX_CHARACTERS and closing:
        raise ValueError(f"its front matter is longer than the limit of {MAX_CHARACTERS:,} characters")
    # A heading and prose before the next `---` show that it is a rule in the body.
    if not closing or _HEADING.search(head):
        raise ValueError("its front matter is never closed; add a line with --- after the last key")
    return head, text[closing.end() :]


def parse(head: str) -> FrontMatter:
    head = _COLOUR.sub("", head)  # pasted from a terminal, it would hide the key that it precedes
    warnings: list[str] = []
    try:
        values = _load(head)
    except ValueError as error:
        warnings.append(f"{NOT_YAML} ({error}), so it was read line by line")
        values = {}
        for key, lines in _entries(head):
            if key in values:
                warnings.append(f"{key} is given twice; the last one counts")
            values[key] = _value(lines)
    if "#" in head or not all(isinstance(values.get(key, ""), str) for key in _TEXT_KEYS):
        for key, lines in dict(_entries(head)).items():
            if key in _TEXT_KEYS and not isinstance(values.get(key, ""), str):
                values[key] = _as_text(lines)
            elif key == "description" and _cut_at_a_hash(values.get(key, ""), lines):
                values[key] = _as_text(lines)
                warnings.append("YAML takes the # in the description for a comment; put the text in quotes")
    return FrontMatter(values, tuple(warnings))


def _cut_at_a_hash(value: str, lines: list[str]) -> bool:
    """As in `Fixes issue #12`. A comment that is meant has a space after its `#`."""
    written, value = " ".join(_as_text(lines).split()), " ".join(value.split())
    plain = not " ".join(lines).lstrip().startswith(('"', "'", "|", ">"))
    return plain and written.startswith(value) and bool(re.match(r" ?#\S", written[len(value) :]))


def _entries(head: str) -> Iterator[tuple[str, list[str]]]:
    """Each top-level key, with the rest of its line and the lines that continue it."""
    import textwrap

    key, lines = None, []
    for line in textwrap.dedent(head).split("\n"):
        if match := _KEY.match(line):
            if key is not None:
                yield key, lines
            key, lines = match[1], [match[2].strip()]
        elif not line.startswith("#"):
            lines.append(re.sub(r"^\s+", lambda space: " " * len(space[0].expandtabs(2)), line))
    if key is not None:
        yield key, lines


def _value(lines: list[str]) -> Any:
    try:
        return _load("key: " + "\n".join(lines))["key"]
    except ValueError:
        return _as_text(lines)


def _as_text(lines: list[str]) -> str:
    if re.fullmatch(r"[|>][-+\d]*", lines[0]):
        lines = lines[1:]
    text = " ".join(filter(None, map(str.strip, lines)))
    return text[1:-1] if len(text) > 1 and _QUOTES.get(text[0]) == text[-1] else text


def _height(value: Any) -> int:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return 1 + max(map(_height, inner), default=-1)


def _load(text: str) -> dict[str, Any]:
    """Built from the parser's events, where depth and aliases can be limited before they cost anything."""
    import yaml

    anchors: dict[str, tuple[Any, int]] = {}
    count = 0

    def admit(depth: int) -> None:
        if depth > MAX_DEPTH or count > MAX_VALUES:
            raise ValueError(f"it is over {MAX_DEPTH} deep or has over {MAX_VALUES:,} values")

    def build(event: Any, depth: int) -> Any:
        nonlocal count
        before, kind = count, type(event)
        value: Any
        admit(depth)
        if kind is yaml.AliasEvent:
            if event.anchor not in anchors:
                raise ValueError(f"line {event.start_mark.line + 2}: a value starts with *")
            value, size = anchors[event.anchor]
            count += size
            admit(depth + _height(value))
            return value
        if kind is yaml.ScalarEvent:
            value = event.value
            count += 1 + len(value) // 100
        elif kind is yaml.SequenceStartEvent:
            value, count = [], count + 1
            while type(inner := loader.get_event()) is not yaml.SequenceEndEvent:
                value.append(build(inner, depth + 1))
        else:
            value, count = {}, count + 1
            while type(inner := loader.get_event()) is not yaml.MappingEndEvent:
                if not isinstance(key := build(inner, depth + 1), str) or key in value:
                    raise ValueError(f"line {inner.start_mark.line + 2}: a key is repeated or is not text")
                value[key] = build(loader.get_event(), depth + 1)
        if event.anchor:
            anchors[event.anchor] = value, count - before
        return value

    try:
        loader: Any = getattr(yaml, "CBaseLoader", yaml.BaseLoader)(text)
        loader.get_event()
        if type(loader.get_event()) is yaml.StreamEndEvent:
            return {}
        values = build(loader.get_event(), 0)
        loader.get_event()
        if type(after := loader.get_event()) is not yaml.StreamEndEvent:
            raise ValueError(f"line {after.start_mark.line + 2}: a second document starts")
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", "it holds a control character")
        raise ValueError(f"line {mark.line + 2}: {problem}" if mark else problem) from None
    if not isinstance(values, dict) or any(":" in key or "\uff1a" in key for key in values):
        raise ValueError("it is not made of `key: value` lines")
    return values
