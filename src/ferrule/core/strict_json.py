"""JSON that a person wrote: no digit of a number is lost, and no key silently replaces another."""

from __future__ import annotations

import json
from typing import Any


class _Written(float):
    """A float to whatever takes one, while a `Decimal` parameter is given the digits as they were written."""

    __slots__ = ("_text",)

    def __init__(self, text: str) -> None:
        self._text = text

    def __str__(self) -> str:
        return self._text


def _number(text: str) -> float:
    return number if repr(number := float(text)) == text else _Written(text)


def _refuse(name: str) -> None:
    raise ValueError(f"JSON has no {name}")


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"{key[:60]} is given twice")
        found[key] = value
    return found


loads = json.JSONDecoder(parse_float=_number, parse_constant=_refuse, object_pairs_hook=_object).decode
