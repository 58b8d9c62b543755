"""Values as a prompt shows them: bounded, with no secret and no hidden field."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from enum import Enum
from typing import Any

from ferrule.agents.records import visible_fields
from ferrule.catalog.layout import class_attribute
from ferrule.catalog.marks import unwrap
from ferrule.catalog.nesting import is_tool_class
from ferrule.core.codec import Codec, CodecError, Portable
from ferrule.core.media import Media
from ferrule.core.records import fields_of, is_record, is_secret
from ferrule.core.secrets import MASK

MAX_DEPTH = 12
MAX_SEARCHED = 10_000
_BRACKETS: dict[type, str] = {list: "[]", tuple: "()", set: "{}", frozenset: "{}", deque: "[]"}


def preview(value: Any, limit: int) -> tuple[str, bool]:
    """The text, and whether it is whole. The work done is bounded by `limit`, not by the value."""
    pieces, size = [], 0
    for piece in _pieces(value, limit, 0):
        pieces.append(piece)
        if (size := size + len(piece)) > limit:
            extent = f" of {len(value):,}" if isinstance(value, Collection) else ""
            unit = " characters" if isinstance(value, str) else " items" if extent else ""
            return f"{''.join(pieces)[:limit]}… (a {type(value).__name__}{extent}{unit}, cut short)", False
    return "".join(pieces), True


def clip(text: str, limit: int) -> str:
    """Both ends of a long text."""
    if len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]}[… {len(text) - 2 * half:,} characters left out …]{text[len(text) - half :]}"


def shares(sizes: Sequence[int], room: int) -> int:
    """The size to cut the longest to, so that all of them fit the room."""
    for done, size in enumerate(sorted(sizes)):
        if size > (share := room // (len(sizes) - done)):
            return share
        room -= size
    return max(sizes, default=0)


def has_hidden_parts(value: Any, depth: int = 0) -> bool:
    """Whether its own `repr` might show something hidden."""
    if is_record(type(value)):
        shown = visible_fields(value)
        return len(shown) < len(fields_of(value)) or has_hidden_parts(shown, depth)
    if not isinstance(value, (dict, *_BRACKETS)):
        # A `__str__` is the author's own choice of what to tell.
        return class_attribute(type(value), "__str__") is object.__str__ and is_tool_class(type(value))
    items: Any = value.values() if isinstance(value, dict) else value
    return depth > MAX_DEPTH or any(has_hidden_parts(item, depth + 1) for item in items)


def _pieces(value: Any, limit: int, depth: int) -> Iterator[str]:
    value = unwrap(value)
    brackets = next((pair for base, pair in _BRACKETS.items() if isinstance(value, base)), None)
    if is_secret(value):
        yield f"<secret {MASK}>"
    elif isinstance(value, Enum):
        yield f"{type(value).__name__}.{value.name}"
    elif isinstance(value, str | bytes):
        yield repr(value[: limit + 1])
    elif isinstance(value, Portable):
        yield repr(value)
    elif depth > MAX_DEPTH:
        yield "..."
    elif is_record(type(value)):
        parts = ((f"{name}=", item) for name, item in visible_fields(value).items())
        yield from _joined(f"{type(value).__name__}(", parts, ")", limit, depth)
    elif isinstance(value, dict):
        parts = ((f"{preview(key, 200)[0]}: ", item) for key, item in value.items())
        yield from _joined("{", parts, "}", limit, depth)
    elif brackets:
        items = sorted(value, key=repr) if isinstance(value, set | frozenset) and len(value) < 1000 else value
        yield from _joined(brackets[0], (("", item) for item in items), brackets[1], limit, depth)
    else:
        yield _scalar(value)


def _joined(start: str, parts: Iterator[tuple[str, Any]], end: str, limit: int, depth: int) -> Iterator[str]:
    yield start
    for number, (label, item) in enumerate(parts):
        yield f", {label}" if number else label
        yield from _pieces(item, limit, depth + 1)
    yield end


def _scalar(value: Any) -> str:
    """A live object's own `repr` may show what it hides."""
    if type(value).__module__.startswith("pydantic"):
        return repr(str(value))
    try:
        Codec().encode(value)
        return repr(value)
    except (CodecError, ValueError):
        return f"<{type(value).__name__} object>"


def media_in(variables: Mapping[str, Any]) -> list[Media]:
    found: dict[int, Media] = {}
    pending = [item for name, item in variables.items() if name[0] != "_"]
    for value in itertools.islice(pending, MAX_SEARCHED):
        if isinstance(value, Media):
            found[id(value)] = value
        elif isinstance(value, list | tuple | dict):
            pending += itertools.islice(value.values() if isinstance(value, dict) else value, 1000)
        elif is_record(type(value)):
            pending += visible_fields(value).values()
    return list(found.values())
