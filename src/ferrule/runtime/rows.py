"""Reads a batch's rows from JSON Lines or CSV as people save them, one row at a time."""

from __future__ import annotations

import csv
import io
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

from ferrule.core import strict_json
from ferrule.core.errors import ConfigError, nearest
from ferrule.core.texts import evident_encoding
from ferrule.journal.views import printable

MAX_ROW_CHARACTERS = 1024 * 1024
MAX_COLUMNS = 1000
MAX_LINES_BEFORE_HEADER = 50

_DELIMITERS = ",;\t|"
_ONE_A_LINE = "each line must be one JSON object"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_UNDECODED = re.compile("[\udc80-\udcff]")
_PADDING = " \t\r\n\xa0\ufeff\u200b\x1a"

Line = tuple[int, str]


@dataclass(frozen=True, slots=True)
class Row:
    line: int
    fields: dict[str, Any]
    delimiter: str | None = None
    """Set for a row of CSV, whose values are all text."""


def field_key(name: str) -> str:
    """`Order ID`, `order-id` and `orderId` all name `order_id`."""
    return re.sub(r"[\W_]+", "", name).casefold()


def read_rows(path: Path, id_field: str) -> Iterator[Row]:
    """The content decides the format, so a pipe works too. Raises `ConfigError`, naming the line."""
    try:
        with path.open("rb") as file:
            lines = _lines(file, path)
            start = list(islice(lines, MAX_LINES_BEFORE_HEADER))
            first = next((text for _, text in start if not _is_remark(text)), "").strip(_PADDING)
            if path.suffix.lower() in (".jsonl", ".ndjson", ".json") or re.match(r"\{|\[\s*(\{|$)", first):
                yield from _json_rows(chain(start, lines), path)
            elif first or not all(_is_remark(text) for _, text in lines):
                yield from _csv_rows(start, lines, path, id_field)
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None


def _lines(file: io.BufferedReader, path: Path) -> Iterator[Line]:
    start = file.peek(4)[:4]
    if start in _WORKBOOKS:
        raise ConfigError(f"{path} is a workbook or an archive; save it as CSV")
    encoding, number = evident_encoding(start) or "utf-8", 0
    errors = "surrogateescape" if encoding.startswith("utf-8") else "strict"
    with io.TextIOWrapper(file, encoding, errors) as text, suppress(UnicodeError):
        while line := text.readline(MAX_ROW_CHARACTERS + 1):
            number += 1
            if len(line) > MAX_ROW_CHARACTERS:
                raise ConfigError(f"{path}:{number}: a row may have up to {MAX_ROW_CHARACTERS:,} characters")
            if "\0" in line:
                raise ConfigError(f"{path}:{number}: there is a NUL character; save the file as UTF-8 text")
            if _UNDECODED.search(line):  # what Windows programs call ANSI
                line = line.encode(errors=errors).decode("cp1252")
            yield number, line.removeprefix("\ufeff")
        return
    raise ConfigError(f"{path} is not text; save it as UTF-8")


def _is_remark(line: str) -> bool:
    text = line.strip(_PADDING)
    return not text or text.startswith(("# ", "//", "```"))


def _json_rows(lines: Iterator[Line], path: Path) -> Iterator[Row]:
    for number, line in lines:
        text = line.strip(_PADDING).removesuffix(",")
        if _is_remark(text) or text in ("[", "]"):
            continue
        if text == "{" or text.startswith("["):
            raise ConfigError(f"{path}:{number}: {_ONE_A_LINE}; `jq -c '.[]'` turns an array into that")
        try:
            fields = strict_json.loads(text)
        except RecursionError:
            raise ConfigError(f"{path}:{number}: its values are nested too deeply") from None
        except json.JSONDecodeError as error:
            problem = f"{error.msg.removesuffix(' at')} at column {error.colno}"
            raise ConfigError(f"{path}:{number}: {problem}; {_ONE_A_LINE}") from None
        except ValueError as error:
            raise ConfigError(f"{path}:{number}: {error}") from None
        if not isinstance(fields, dict):
            raise ConfigError(f"{path}:{number}: {_ONE_A_LINE}")
        yield Row(number, fields)


def _csv_rows(start: list[Line], rest: Iterator[Line], path: Path, id_field: str) -> Iterator[Row]:
    position, delimiter = _find_header(start, path, id_field)
    records = _records(chain(start[position:], rest), delimiter, path)
    line, header = next(records)
    keys = [field_key(name) for name in header]
    if len(header) > MAX_COLUMNS:
        raise ConfigError(f"{path}:{line}: a file may have up to {MAX_COLUMNS:,} columns")
    if repeated := [name for name, key in zip(header, keys, strict=True) if key and keys.count(key) > 1]:
        raise ConfigError(f"{path}:{line}: more than one column is named {printable(repeated[0][:60])}")
    for line, cells in records:
        if len(cells) > len(header):
            raise ConfigError(
                f"{path}:{line}: the row has {len(cells)} cells and the header {len(header)}; "
                f"put double quotes around a value that contains {delimiter!r}"
            )
        if cells != header and cells != ["```"]:  # joined files repeat it, and pasted ones end in a fence
            cells += [""] * (len(header) - len(cells))
            yield Row(line, {name: cell for name, cell in zip(header, cells, strict=True) if name}, delimiter)


def _find_header(start: list[Line], path: Path, id_field: str) -> tuple[int, str]:
    """It is the first line that names the id's column, which also settles the delimiter."""
    wanted, widest = field_key(id_field), [""]
    for position, (_, line) in enumerate(start):
        splits = {each: _split(line, each) for each in _DELIMITERS}
        if fitting := [each for each, cells in splits.items() if wanted in map(field_key, cells)]:
            return position, max(fitting, key=lambda each: len(splits[each]))
        widest = max(widest if any(widest) else [], *splits.values(), key=len)
    names = [printable(name.strip()[:40]) for name in widest[:20]]
    hint = nearest(id_field, names) or f"; the columns seem to be {', '.join(names)}"
    within = f" in its first {len(start)} lines" * (len(start) == MAX_LINES_BEFORE_HEADER)
    raise ConfigError(f"{path} has no column {id_field[:60]} to take the ids from{within}{hint * any(names)}")


def _split(line: str, delimiter: str) -> list[str]:
    with suppress(csv.Error):
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return []


def _records(lines: Iterator[Line], delimiter: str, path: Path) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not blank, with its first line, and without the empty cells at its end."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARACTERS))
    written: list[str] = []
    first = size = 0

    def feed() -> Iterator[str]:
        nonlocal first, size
        for number, line in lines:
            first, size = (first, size + len(line)) if written else (number, len(line))
            if size > MAX_ROW_CHARACTERS:
                raise csv.Error(f"a row may have up to {MAX_ROW_CHARACTERS:,} characters; is a quote open?")
            written.append(line)
            yield line
        if written:
            raise csv.Error("a double quote is opened here and never closed")

    try:
        for cells in csv.reader(feed(), delimiter=delimiter, skipinitialspace=True):
            if len(written) > 1:
                # A stray quote that pairs with one in a later row would swallow the rows between.
                list(csv.reader(written, delimiter=delimiter, skipinitialspace=True, strict=True))
            written.clear()
            cells = [cell.strip(_PADDING) for cell in cells]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield first, cells
    except csv.Error as error:
        raise ConfigError(f"{path}:{first}: {error}") from None
