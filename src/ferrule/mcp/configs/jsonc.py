"""JSON with comments and trailing commas: parses it, and edits one member while leaving the rest as it is."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

_STRING = r'"(?:[^"\\\n]++|\\.)*+"?'
_COMMENT = r"//[^\r\n]*+|/\*(?s:.*?)(?:\*/|\Z)"
TOKEN = re.compile(rf"(?P<string>{_STRING})|(?P<comment>{_COMMENT})|(?P<number>-?\d[\d.eE+-]*+)")
# Each match takes all that comes before the next comment or trailing comma, so a big file has few matches.
_NEXT_COMMENT = re.compile(rf'((?:[^"/]++|{_STRING}|/(?![/*]))*+)({_COMMENT}|\Z)')
_NEXT_TRAILING_COMMA = re.compile(rf'((?:[^",]++|{_STRING}|,(?!\s*+[\]}}]))*+)(,|\Z)')
_REST_OF_LINE = re.compile(r"(?:[ \t]++|//[^\r\n]*+|/\*(?s:.*?)\*/)*+")
_SPACE = re.compile(r"\s*+")
_DECODER = json.JSONDecoder()


@dataclass(frozen=True)
class _Member:
    key: str
    start: int
    value: int
    end: int
    comma: int | None


def loads(text: str) -> Any:
    """Raises `json.JSONDecodeError`. A text with no value is an empty object."""
    strict = _blank(_NEXT_TRAILING_COMMA, _blank(_NEXT_COMMENT, text))
    return json.loads(strict) if strict.strip(" \t\r\n") else {}


def put(text: str, path: Sequence[str], value: Any) -> str:
    """Sets the member at `path`, making the objects that lead to it."""
    newline = "\r\n" if text.count("\r\n") * 2 > text.count("\n") else "\n"
    scan = _Scan(text)
    if not scan.bare.strip():
        return put(text + ("" if text.endswith("\n") or not text else newline) + "{}" + newline, path, value)
    indented = re.search(r'^([ \t]+)"', scan.bare, re.MULTILINE)
    unit = indented[1] if indented else "  "

    def written(value: Any, indent: str | None) -> str:
        if indent is None:
            return json.dumps(value, ensure_ascii=False)
        return json.dumps(value, ensure_ascii=False, indent=unit).replace("\n", newline + indent)

    opening = scan.skip(0)
    while True:
        members, closing = scan.members(opening)
        key, *path = path
        member = {each.key: each for each in members}.get(key)
        if member is None or not path or text[member.value] != "{":
            break
        opening = member.value
    for inner in reversed(path):
        value = {inner: value}
    if member:
        old = text[member.value : member.end]
        tall = "\n" in old or (isinstance(value, dict) and scan.starts_line(member.start))
        new = written(value, scan.indent(member.start) if tall else None)
        return text[: member.value] + new + text[member.end :]

    label = f"{written(key, None)}: "
    if not members:
        outer = scan.indent(opening)
        at = _end_of_notes(text, opening + 1, closing)
        ending = "" if "\n" in text[at:closing] else newline + outer
        return f"{text[:at]}{newline}{outer}{unit}{label}{written(value, outer + unit)}{ending}{text[at:]}"
    last = members[-1]
    at = last.end if last.comma is None else last.comma + 1
    before, after = (",", "") if last.comma is None else ("", ",")
    if not scan.starts_line(last.start):
        return f"{text[:at]}{before} {label}{written(value, None)}{after}{text[at:]}"
    indent, end = scan.indent(last.start), _end_of_notes(text, at, closing)
    added = newline + indent + label + written(value, indent) + after
    return text[:at] + before + text[at:end] + added + text[end:]


def drop(text: str, path: Sequence[str]) -> str:
    """Removes the member at `path`, which must exist. Comments around it stay."""
    scan = _Scan(text)
    opening = scan.skip(0)
    for key in path[:-1]:
        opening = {each.key: each for each in scan.members(opening)[0]}[key].value
    members = scan.members(opening)[0]
    for member in reversed(members.copy()):
        if member.key != path[-1]:
            continue
        start, end = member.start, member.end
        last = member is members[-1]
        members.remove(member)
        if member.comma is not None:
            text = text[: member.comma] + text[member.comma + 1 :]
        line = text.rfind("\n", 0, start) + 1
        if not text[line:start].strip() and (rest := re.compile(r"[ \t]*\r?\n").match(text, end)):
            start, end = line, rest.end()
        text = text[:start] + text[end:]
        # Strict JSON must not be left with a trailing comma.
        if last and member.comma is None and members and (comma := members[-1].comma) is not None:
            text = text[:comma] + text[comma + 1 :]
        return drop(text, path) if any(each.key == member.key for each in members) else text
    raise KeyError(path[-1])


class _Scan:
    """Finds places in a valid text, through copies of the same length with the extras blanked."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.bare = _blank(_NEXT_COMMENT, text)
        self.strict = _blank(_NEXT_TRAILING_COMMA, self.bare)

    def skip(self, at: int) -> int:
        return _end(_SPACE, self.bare, at)

    def members(self, opening: int) -> tuple[list[_Member], int]:
        """With the place of the closing brace."""
        members = []
        at = self.skip(opening + 1)
        while self.bare[at] == '"':
            key, end = _DECODER.raw_decode(self.strict, at)
            value = self.skip(self.skip(end) + 1)
            end = _DECODER.raw_decode(self.strict, value)[1]
            after = self.skip(end)
            comma = after if self.bare[after] == "," else None
            members.append(_Member(key, at, value, end, comma))
            at = after if comma is None else self.skip(comma + 1)
        return members, at

    def starts_line(self, at: int) -> bool:
        return not self.bare[self.bare.rfind("\n", 0, at) + 1 : at].strip()

    def indent(self, at: int) -> str:
        line = self.text[self.text.rfind("\n", 0, at) + 1 : at]
        return line[: len(line) - len(line.lstrip(" \t"))]


def _end_of_notes(text: str, at: int, closing: int) -> int:
    """Past the comments on this line, which belong to what they follow."""
    return min(_end(_REST_OF_LINE, text, at), closing)


def _end(pattern: re.Pattern[str], text: str, at: int) -> int:
    found = pattern.match(text, at)
    return found.end() if found else at


def _blank(extra: re.Pattern[str], text: str) -> str:
    """Spaces take its place, so that offsets, lines and columns stay true."""

    def blanked(found: re.Match[str]) -> str:
        if found[2].startswith("/*") and not found[2][2:].endswith("*/"):
            raise json.JSONDecodeError("Unterminated comment starting at", text, found.start(2))
        return found[1] + re.sub(r".", " ", found[2])

    return extra.sub(blanked, text)
