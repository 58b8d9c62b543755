"""Results go to stdout and progress to stderr. Whatever is printed here stays text."""

from __future__ import annotations

import dataclasses
import json
import math
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import cache
from typing import TYPE_CHECKING, Any, TextIO, TypeAlias

if TYPE_CHECKING:
    from rich.console import Console

Piece: TypeAlias = str | tuple[str, str]
"""Text, or text and a Rich style."""
Line: TypeAlias = str | Sequence[Piece]
"""A line that has a style is a list of pieces."""

_document: TextIO | None = None
_answered = False


def use_json() -> None:
    """Keep the real stdout for the document. All else that is written there, by any means, goes to stderr."""
    global _document
    if _document is None:
        sys.stdout.flush()
        _document = os.fdopen(os.dup(1), "w", encoding="ascii")
        os.dup2(2, 1)
        sys.stdout = sys.stderr


def as_json() -> bool:
    return _document is not None


def result(data: Any, lines: Iterable[Line] = ()) -> None:
    """A command's answer: `data` under `--json`, and otherwise `lines`. Only the first one counts."""
    global _answered
    if _answered:
        return
    if _document is None:
        for line in lines:
            _print(line, stderr=False)
    else:
        _document.write(json.dumps(jsonable(data), indent=2) + "\n")
        _document.flush()
    _answered = True


def long_result(data: Mapping[str, Any], key: str, items: Iterable[Any], lines: Iterable[Line]) -> None:
    """As `result`, where `data` also has a list under `key` that is too long to hold in memory."""
    global _answered
    if _document is None or _answered:
        return result(data, lines)
    _answered = True
    _document.write(json.dumps(jsonable({**data, key: []}), indent=2).removesuffix("]\n}"))
    for number, item in enumerate(items):
        _document.write(f"{',' * bool(number)}\n    {json.dumps(jsonable(item))}")
    _document.write("\n  ]\n}\n")
    _document.flush()


def note(*lines: Line) -> None:
    """Progress and advice. A run does not fail because nobody reads them any more."""
    with suppress(OSError):
        for line in lines:
            _print(line, stderr=True)


def warn(warnings: Iterable[str]) -> None:
    for each in warnings:
        note([("warning: ", "yellow"), each])


def value_lines(value: Any) -> list[str]:
    """A result as a person reads it: text as it is, and anything else as JSON."""
    text = value if isinstance(value, str) else json.dumps(jsonable(value), indent=2, ensure_ascii=False)
    return text.replace("\r\n", "\n").removesuffix("\n").split("\n")


def table(headings: Sequence[str], rows: Iterable[Sequence[Piece]]) -> Iterator[Line]:
    """Cells are never cut or folded, so that an id can be copied."""
    from rich.cells import cell_len

    cells = [[(heading, "bold") for heading in headings], *([_safe(cell) for cell in row] for row in rows)]
    widths = [max(cell_len(text) for text, _ in column) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = zip(row[:-1], widths, strict=False)
        yield [
            *((text + " " * (width + 2 - cell_len(text)), style) for (text, style), width in padded),
            row[-1],
        ]


def jsonable(value: Any) -> Any:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: jsonable(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {str(key): jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [jsonable(item) for item in value]
    if isinstance(value, datetime):
        return value.isoformat()
    if value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return str(value)


def _safe(piece: Piece) -> tuple[str, str]:
    from ferrule.journal.views import printable

    text, style = (piece, "") if isinstance(piece, str) else piece
    return printable(text.expandtabs(4)), style


def _print(line: Line, *, stderr: bool) -> None:
    pieces = [_safe(piece) for piece in ([line] if isinstance(line, str) else line)]
    stream = sys.stderr if stderr else sys.stdout
    if stream.isatty():
        from rich.text import Text

        console(stderr=stderr).print(Text.assemble(*pieces))
    else:
        text = "".join(text for text, _ in pieces).rstrip(" ") + "\n"
        stream.write(text.encode(stream.encoding, "backslashreplace").decode(stream.encoding))
        stream.flush()


@cache
def console(*, stderr: bool) -> Console:
    from rich.console import Console

    return Console(stderr=stderr, soft_wrap=True)
