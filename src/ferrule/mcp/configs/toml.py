"""Edits one key of a TOML text while leaving the rest as it is."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Callable, Sequence
from typing import Any

TOKEN = re.compile(
    r'(?P<string>"""(?:[^"\\]++|\\[\s\S]|"(?!""))*+"{3,5}'
    r"|'''[\s\S]*?'{3,5}"
    r"""|"(?:[^"\\\n]++|\\.)*+"|'[^'\n]*+')"""
    r"|(?P<comment>#[^\n]*+)|(?P<number>(?<![\w-])[+-]?\d[\w.+-]*+)"
)
_BRACKET = re.compile(rf"{TOKEN.pattern}|(?P<bracket>[\[\]])")

loads = tomllib.loads


def put(text: str, path: Sequence[str], value: Any) -> str:
    """Sets the key at `path`, making the tables that lead to it."""
    return _with_plain_lines(text, lambda plain: _put(plain, tuple(path), value))


def drop(text: str, path: Sequence[str]) -> str:
    """Removes the key at `path`, which must exist. Comments around it stay."""
    return _with_plain_lines(text, lambda plain: _drop(plain, tuple(path)))


def _put(text: str, path: tuple[str, ...], value: Any) -> str:
    import tomlkit

    if isinstance(value, dict) and not _has(text, path) and not _is_entry(text, path[:-1]):
        header = ".".join(tomlkit.key(part).as_string() for part in path)
        body = tomlkit.dumps({name: _item(each) for name, each in value.items()})
        gap = "" if not text or text.endswith("\n\n") else "\n" if text.endswith("\n") else "\n\n"
        appended = f"{text}{gap}[{header}]\n{body}"
        try:
            loads(appended)
        except tomllib.TOMLDecodeError:
            pass  # an inline table leads to it, and no header may add to one
        else:
            return appended
    return _in_its_table(text, path, value)


def _drop(text: str, path: tuple[str, ...]) -> str:
    for header, start, end in reversed(_tables(text)):
        if header[: len(path)] == path:
            before, after = text[:start], text[end:].lstrip("\n")
            text = before + after if after else re.sub(r"\n\n\Z", "\n", before)
    return _in_its_table(text, path, None) if _has(text, path) else text


def _in_its_table(text: str, path: tuple[str, ...], value: Any) -> str:
    """Sets the key, or removes it if `value` is None.

    tomlkit sees that one table alone. Given more, it regroups arrays of tables, and takes the comment
    that introduces the next table for a part of this one.
    """
    import tomlkit

    tables = _tables(text)
    holders = [table for table in tables if table[0] == path[:-1][: len(table[0])]]
    top = ((), 0, _end_of_keys(text, 0, tables[0][1] if tables else len(text)))
    _, start, end = max([top, *holders], key=lambda table: len(table[0]))
    document = tomlkit.parse(text[start:end])
    holder: Any = document
    for name in path[:-1]:
        holder = holder.setdefault(name, tomlkit.inline_table())
    if value is None:
        del holder[path[-1]]
    else:
        holder[path[-1]] = _item(value)
    return text[:start] + document.as_string() + text[end:]


def _tables(text: str) -> list[tuple[tuple[str, ...], int, int]]:
    """Each header's path, with the span from its line to that of its last key."""
    starts, depth = [], 0
    for found in _BRACKET.finditer(text):
        if found["bracket"] == "[" and depth == 0:
            line = text.rfind("\n", 0, found.start()) + 1
            if not text[line : found.start()].strip():
                starts.append(line)
        depth += {"[": 1, "]": -1}.get(found["bracket"], 0)
    tables = []
    for start, end in zip(starts, [*starts[1:], len(text)], strict=False):
        node, header = loads(text[start:end].partition("\n")[0].strip()), []
        while isinstance(node, dict) and node:
            ((name, node),) = node.items()
            header.append(name)
        tables.append((tuple(header), start, _end_of_keys(text, start, end)))
    return tables


def _end_of_keys(text: str, start: int, end: int) -> int:
    """Comments that follow a span's last key introduce what comes next."""
    bare = TOKEN.sub(lambda found: " " * len(found[0]) if found["comment"] else found[0], text[start:end])
    length = len(bare.rstrip())
    return (text.find("\n", start + length) + 1 or end) if length else start


def _item(value: Any) -> Any:
    import tomlkit

    if not isinstance(value, dict):
        return value
    table = tomlkit.inline_table()
    table.update({name: _item(each) for name, each in value.items()})
    return table


def _at(text: str, path: Sequence[str]) -> Any:
    node: Any = loads(text)
    for name in path:
        node = node.get(name) if isinstance(node, dict) else None
    return node


def _has(text: str, path: Sequence[str]) -> bool:
    return _at(text, path) is not None


def _is_entry(text: str, path: Sequence[str]) -> bool:
    """Whether the table has values of its own, beside which a new one belongs."""
    table = _at(text, path)
    return isinstance(table, dict) and not all(isinstance(each, dict) for each in table.values())


def _with_plain_lines(text: str, edit: Callable[[str], str]) -> str:
    if 0 < text.count("\r\n") == text.count("\n"):
        return edit(text.replace("\r\n", "\n")).replace("\n", "\r\n")
    return edit(text)
