"""A config file's bytes, text and values, kept together so that an edit can be saved as the file was."""

from __future__ import annotations

import codecs
import json
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ferrule.core.errors import ConfigError
from ferrule.core.texts import evident_encoding, read_bytes
from ferrule.mcp.configs import jsonc

MAX_BYTES = 16 * 1024 * 1024
MAX_DEPTH = 64
_MARK = "\ufeff"


@dataclass(frozen=True, repr=False)
class Document:
    path: Path
    data: bytes
    text: str
    values: dict[str, Any]
    is_toml: bool
    encoding: str
    mark: str
    bare_returns: bool

    def encoded(self, text: str) -> bytes:
        try:
            return (self.mark + (text.replace("\n", "\r") if self.bare_returns else text)).encode(
                self.encoding
            )
        except UnicodeEncodeError:
            raise ConfigError(
                f"{self.path} cannot hold these characters as {self.encoding}; save it as UTF-8"
            ) from None


def bytes_of(path: Path) -> bytes:
    return read_bytes(path, MAX_BYTES)


def parse(path: Path, data: bytes, *, toml: bool = False) -> Document:
    """As TOML if the name says so, or if `toml` and the name does not say JSON."""
    toml = path.suffix.lower() == ".toml" or (toml and path.suffix.lower() not in (".json", ".jsonc"))
    text, encoding = _decoded(path, data)
    mark = _MARK if text.startswith(_MARK) else ""
    text = text.removeprefix(_MARK)
    if bare_returns := "\r" in text and "\n" not in text:
        text = text.replace("\r", "\n")
    too_deep = f"{path} is nested too deeply (the limit is {MAX_DEPTH} levels)"
    last_line = text.rstrip().count("\n") + 1
    try:
        values = tomllib.loads(text) if toml else jsonc.loads(text)
    except tomllib.TOMLDecodeError as error:
        problem = str(error).replace("at end of document", f"at the end, line {last_line}")
        raise ConfigError(f"{path} is not valid TOML: {problem}{_hint(text)}") from None
    except json.JSONDecodeError as error:
        problem = f"{error.msg.removesuffix(' at')} at line {error.lineno}, column {error.colno}"
        if error.pos >= len(text):
            problem = f"it ends at line {last_line} with a bracket or brace still open"
        raise ConfigError(f"{path} is not valid JSON: {problem}{_hint(text)}") from None
    except RecursionError:
        raise ConfigError(too_deep) from None
    except ValueError:
        raise ConfigError(f"{path} holds an overlong number") from None
    if not isinstance(values, dict):
        raise ConfigError(f'{path} must hold an object, such as {{"mcpServers": {{"NAME": {{…}}}}}}')
    if _is_too_deep(values):
        raise ConfigError(too_deep)
    return Document(path, data, text, values, toml, encoding, mark, bare_returns)


def _hint(text: str) -> str:
    """For what comes along when a config is pasted from a page."""
    if text.lstrip().startswith("```"):
        return "; remove the lines that start with ```"
    return "; it has no-break spaces or curly quotes" if set(text) & set("\xa0\u201c\u201d") else ""


def _decoded(path: Path, data: bytes) -> tuple[str, str]:
    """With an encoding that neither drops nor adds a byte order mark."""
    order = "le" if data.startswith(codecs.BOM_LE) else "be"
    exact = {"utf-8-sig": "utf-8", "utf-16": f"utf-16-{order}", "utf-32": f"utf-32-{order}"}
    evident = evident_encoding(data)
    for encoding in [exact.get(evident, evident)] if evident else ["utf-8", "cp1252"]:
        try:
            return data.decode(encoding), encoding
        except UnicodeDecodeError:
            continue
    raise ConfigError(f"{path} is not text; save it as UTF-8")


def _is_too_deep(values: dict[str, Any]) -> bool:
    level: list[Any] = [values]
    for _ in range(MAX_DEPTH):
        level = [
            each
            for holder in level
            for each in (holder.values() if isinstance(holder, dict) else holder)
            if isinstance(each, dict | list)
        ]
    return bool(level)
