"""A tool's exception as the code gets it: its type, its bases and its message, and nothing hidden."""

from __future__ import annotations

import re
from collections.abc import Iterable

from ferrule.catalog.members import hidden_names
from ferrule.core.records import is_record, key_of
from ferrule.core.response import message_of
from ferrule.sandbox import Raised

_TOKEN = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|.""", re.DOTALL)


def raised(failure: Exception, known: Iterable[type]) -> Raised:
    """A message often quotes a record, as `list.index` does. The hidden fields of `known` types are cut."""
    message = message_of(failure)
    if "=" in message:
        for name in {name for cls in (*known, *map(type, failure.args)) for name in _hidden_fields(cls)}:
            message = _without(name, message)
    cls = type(failure)
    return Raised(key_of(cls), message, [key_of(base) for base in cls.__mro__[1:-1]])


def _hidden_fields(cls: type) -> list[str]:
    if not is_record(cls):
        return []
    return [
        *hidden_names(cls),
        *(name for name in getattr(cls, "__dataclass_fields__", ()) if name[0] == "_"),
    ]


def _without(name: str, message: str) -> str:
    start, kept, at = re.compile(rf"(?:, | )?\b{re.escape(name)}="), [], 0
    while found := start.search(message, at):
        kept.append(message[at : found.start()])
        at = _end_of_value(message, found.end())
    return "".join([*kept, message[at:]])


def _end_of_value(message: str, start: int) -> int:
    depth = 0
    for token in _TOKEN.finditer(message, start):
        if depth == 0 and token[0] in (",", " ", "\n", ")", "]", "}"):
            return token.start()
        depth += (token[0] in ("(", "[", "{", "<")) - (token[0] in (")", "]", "}", ">"))
    return len(message)
