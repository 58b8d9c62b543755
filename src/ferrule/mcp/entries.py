"""The entries of a project's `.mcp.json`. Reading one starts nothing and expands nothing."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ferrule.core.errors import ConfigError
from ferrule.mcp.configs.document import bytes_of, parse
from ferrule.mcp.configs.parsing import URL_KEYS, named_in, transport_in
from ferrule.mcp.configs.placeholders import variables_in
from ferrule.mcp.servers import Transport

PROJECT_FILE = ".mcp.json"

_KEYS = ("type", "transport", "command", "args", "env", "cwd", "headers", *URL_KEYS)
_ANY_PLACEHOLDER = re.compile(r"\$\{(\w+(?::\w+)?)[^}]*\}")


def read_entries(file: str | os.PathLike[str] | None) -> dict[str, Any]:
    """By server name. Only the project's own file may be absent."""
    path = Path(file or PROJECT_FILE).expanduser()
    if file is None and not os.path.lexists(path):
        return {}
    document = parse(path, bytes_of(path)).values
    if document and not document.keys() & {"mcpServers", "servers"}:
        raise ConfigError(f'{path} must hold {{"mcpServers": {{"NAME": {{…}}}}}}')
    entries: dict[str, Any] = {}
    for key in ("servers", "mcpServers"):
        if not isinstance(found := document.get(key) or {}, dict):
            raise ConfigError(f"{path}: {key} must map names to servers")
        entries |= found
    return entries


def transport_of(entry: Mapping[str, Any], given: Mapping[str, Any]) -> Transport:
    """What is `given` beats the entry, field by field, and within `env` and `headers` name by name."""
    given = {key: _plain(value) for key, value in given.items() if value is not None}
    entry = {key: _plain(entry[key]) for key in _KEYS if key in entry}
    merged, named = entry | given | {"transport": None}, entry.get("type") or entry.get("transport")
    if "transport" in given:
        named = given["transport"]
    elif "command" in given and "url" in given:
        raise ConfigError("give it a command or a url, not both")
    elif "command" in given:
        named = "stdio"
    elif "url" in given:
        named, merged["command"] = None if str(named).lower() == "stdio" else named, None
    ours, theirs = named_in(given, "headers"), named_in(entry, "headers")
    if "url" in given:
        # The entry's headers are credentials for the entry's host.
        written = next((entry[key] for key in URL_KEYS if entry.get(key)), given["url"])
        theirs = theirs if str(written).split("/")[:3] == str(given["url"]).split("/")[:3] else {}
        merged |= dict.fromkeys(URL_KEYS) | {"url": given["url"]}
    kept = {name: value for name, value in theirs.items() if name.lower() not in map(str.lower, ours)}
    env = named_in(entry, "env") | named_in(given, "env")
    return transport_in(merged | {"type": named, "env": env, "headers": kept | ours})


def placeholders_in(transport: Transport) -> list[str]:
    return [f"${{{name}}}" for name in variables_in(transport, _ANY_PLACEHOLDER)]


def _plain(value: Any) -> Any:
    """Code passes paths, secrets and tuples where a file has strings and lists."""
    if isinstance(value, Mapping):
        return {str(name): _plain(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [*map(_plain, value)]
    if hasattr(value, "get_secret_value"):
        return value.get_secret_value()
    return os.fspath(value) if isinstance(value, os.PathLike) else value
