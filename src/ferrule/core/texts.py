"""Reads text files as people's editors save them."""

from __future__ import annotations

import codecs
import re
import stat
from pathlib import Path

from ferrule.core.errors import ConfigError

NOT_TEXT = re.compile("[\0\ud800-\udfff]")
"""NUL and lone surrogates, which a `str` can hold and PostgreSQL cannot."""

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read_bytes(path: Path, max_bytes: int) -> bytes:
    """Raises `ConfigError`, naming the file."""
    try:
        if stat.S_ISDIR(path.stat().st_mode):
            raise ConfigError(f"{path} is a folder, not a file")
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None
    if len(data) > max_bytes:
        raise ConfigError(f"{path} is larger than the limit of {max_bytes:,} bytes")
    return data


def read_text(path: Path, max_bytes: int) -> str:
    """With `\\n` for every line ending. Raises `ConfigError`, naming the file."""
    data = read_bytes(path, max_bytes)
    try:
        return decode_text(data).replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not text; save it as UTF-8") from None


def encodable(text: str) -> str:
    """With lone surrogates written out. A file's name can hold them, and no database or socket takes them."""
    return text.encode(errors="backslashreplace").decode()


def evident_encoding(start: bytes) -> str | None:
    """The encoding that a file's first four bytes give away, if they do."""
    for mark, encoding in _MARKS:
        if start.startswith(mark):
            return encoding
    if len(start) > 1 and (start[0] == 0) != (start[1] == 0):
        return "utf-16-be" if start[0] == 0 else "utf-16-le"
    return None


def decode_text(data: bytes) -> str:
    if encoding := evident_encoding(data):
        return data.decode(encoding)
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("cp1252")  # what Windows programs call ANSI
