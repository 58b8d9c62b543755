"""JSON as it is typed on a command line."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from ferrule.core import strict_json
from ferrule.core.errors import InvalidCall
from ferrule.core.texts import decode_text, read_text

MAX_BYTES = 16 * 1024 * 1024

Args = Annotated[
    str, typer.Option("--args", metavar="JSON", help="A JSON object; @FILE reads a file, and - stdin.")
]


def read_arguments(given: str) -> dict[str, Any]:
    return read_object(given, "--args", '{"order_id": "A-1001"}')


def read_object(given: str, option: str, example: str) -> dict[str, Any]:
    if not isinstance(value := read_json(given, option), dict):
        raise InvalidCall(f"{option} must be a JSON object, such as {example}")
    return value


def read_json(given: str, option: str) -> Any:
    """The text is never repeated in an error, because it may hold a secret."""
    text = _text_of(given, option)
    try:
        return strict_json.loads(text)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}" if "\n" in text else f"column {error.colno}"
        quotes = text[error.pos : error.pos + 1] in ("'", "\u2018", "\u201c") or "property name" in error.msg
        hint = "; JSON takes straight double quotes, so put single ones round the whole" if quotes else ""
        if error.pos == 0 and text[:1].isalpha() and option == "--done":
            hint = """; text needs both kinds of quotes, as in '"sent"'"""
        raise InvalidCall(f"{option} is not JSON: {error.msg.removesuffix(' at')} at {place}{hint}") from None
    except RecursionError:
        raise InvalidCall(f"{option} is nested too deeply") from None
    except ValueError as error:
        raise InvalidCall(f"{option}: {str(error).partition(';')[0]}") from None


def _text_of(given: str, option: str) -> str:
    if given.startswith("@"):
        return read_text(Path(given[1:]).expanduser(), MAX_BYTES)
    if given != "-":
        return given
    if len(data := sys.stdin.buffer.read(MAX_BYTES + 1)) > MAX_BYTES:
        raise InvalidCall(f"{option} is larger than the limit of {MAX_BYTES:,} bytes")
    try:
        return decode_text(data)
    except UnicodeDecodeError:
        raise InvalidCall(f"{option}: stdin is not text; send it as UTF-8") from None
