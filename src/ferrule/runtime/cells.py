"""Reads a CSV cell for the parameter that it fills. What could mean two things is never guessed."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any

from ferrule.core import strict_json
from ferrule.core.errors import InvalidCall

_GROUP_MARK = re.compile("(?<=\\d)[ '\xa0\u202f\u2019](?=\\d{3}(\\D|$))")
_COMMA_GROUPS = re.compile(r"[-+]?\d{1,3}((,\d{3})+\.\d+|(,\d{3}){2,})")
_COMMA_DECIMAL = re.compile(r"[-+]?(\d+,(\d{1,2}|\d{4,})|0,\d+|\d{1,3}((\.\d{3})+,\d+|(\.\d{3}){2,}))")
_GROUP_OR_FRACTION = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")
# Not `01/02/2024`, whose order is the writer's secret.
_DATES = ("%Y/%m/%d", "%d.%m.%Y", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y")


def read_cell(what: str, text: str, types: set[str], delimiter: str) -> Any:
    """Text stays text, with its leading zeros, unless the parameter's type asks for something else."""
    if types & {"number", "integer"} and (number := _number(what, text, delimiter)):
        return int(number) if "string" not in types and re.fullmatch(r"-?\d{1,100}", number) else number
    if "date" in types:
        for form in _DATES:
            with suppress(ValueError):
                return datetime.strptime(text, form).date()
    if types & {"array", "object"} and "string" not in types:
        try:
            return strict_json.loads(text)
        except (ValueError, RecursionError):
            raise InvalidCall(f"{what} takes a list or a record, so its cell must hold JSON") from None
    return text


def types_of(schema: Mapping[str, Any], root: Mapping[str, Any], depth: int = 0) -> set[str]:
    """The JSON types that a parameter takes, with `date` as one more."""
    if "$ref" in schema:
        schema = root.get("$defs", {}).get(schema["$ref"].rpartition("/")[2], {})
    own = "date" if schema.get("format") == "date" else schema.get("type", [])
    choices = schema.get("anyOf", schema.get("oneOf", [])) if depth < 10 else []
    return {*([own] if isinstance(own, str) else own)}.union(*(types_of(c, root, depth + 1) for c in choices))


def _number(what: str, text: str, delimiter: str) -> str | None:
    digits = _GROUP_MARK.sub("", text)
    # Spreadsheets write semicolons where the comma is the decimal mark, and there a dot groups thousands.
    if (found := _GROUP_OR_FRACTION.fullmatch(digits)) and (found[1] == "," or delimiter == ";"):
        whole, fraction = digits.replace(found[1], ""), f"{digits.replace(',', '.')}0"
        raise InvalidCall(f"{what} is {text}, which may mean {whole} or {fraction}; write one of those")
    if _COMMA_GROUPS.fullmatch(digits):
        return digits.replace(",", "")
    if _COMMA_DECIMAL.fullmatch(digits):
        return digits.replace(".", "").replace(",", ".")
    return digits if re.fullmatch(r"[-+]?\d+(\.\d+)?", digits) else None
