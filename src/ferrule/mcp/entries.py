"""The entries of a project's `.mcp.json`. Reading one starts nothing and expands nothing."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ferrule.core.errors import ConfigError
from ferrule.mcp.configs.document import bytes_of, parse
from ferrule.mcp.servers import Remote, Stdio, Transport

PROJECT_FILE = ".mcp.json"

_TYPES = {"stdio": "stdio", "sse": "sse", "http": "http", "streamablehttp": "http"}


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
    given = {key: value for key, value in given.items() if value is not None}
    kind = _type_of(entry, given)
    merged = {**entry, **given}
    needed = "command" if kind == "stdio" else "url"
    if not merged.get(needed):
        raise ConfigError(f"it needs a {needed}" + (" or a url" if kind == "stdio" else ""))
    if kind == "stdio":
        args = merged.get("args") or []
        return Stdio(
            _text(merged["command"]),
            [_text(each) for each in args] if isinstance(args, list | tuple) else args,
            _named("env", entry) | _named("env", given),
            _text(merged.get("cwd")),
        )
    # The entry's headers are credentials for the entry's host.
    same_host = str(entry.get("url", merged["url"])).split("/")[:3] == str(merged["url"]).split("/")[:3]
    ours = _named("headers", given)
    theirs = _named("headers", entry) if same_host else {}
    kept = {name: value for name, value in theirs.items() if name.lower() not in map(str.lower, ours)}
    return Remote(merged["url"], kept | ours, "sse" if kind == "sse" else "http")


def placeholders_in(transport: Transport) -> list[str]:
    if isinstance(transport, Stdio):
        texts = [transport.command, *transport.args, *transport.env.values(), transport.cwd or ""]
    else:
        texts = [transport.url, *transport.headers.values()]
    return sorted(
        {f"${{{name}}}" for text in texts for name in re.findall(r"\$\{(\w+(?::\w+)?)[^}]*\}", text)}
    )


def _type_of(entry: Mapping[str, Any], given: Mapping[str, Any]) -> str:
    if "transport" not in given and "command" in given:
        if "url" in given:
            raise ConfigError("give it a command or a url, not both")
        return "stdio"
    named = given.get("transport") or entry.get("type") or entry.get("transport")
    kind = named and _TYPES.get(re.sub(r"[-_ ]", "", str(named)).lower())
    if named and not kind:
        raise ConfigError(f"the transport must be stdio, sse or streamable-http, not {named!r:.60}")
    if kind and ("transport" in given or kind != "stdio" or "url" not in given):
        return str(kind)
    url = given.get("url") or (None if entry.get("command") else entry.get("url"))
    return "stdio" if not url else "sse" if re.match(r"[^?#]*/sse/?($|[?#])", str(url)) else "http"


def _named(key: str, holder: Mapping[str, Any]) -> dict[str, str]:
    if not isinstance(found := holder.get(key) or {}, Mapping):
        raise ConfigError(f"{key} must map names to strings")
    return {str(name): _text(value) for name, value in found.items() if value is not None}


def _text(value: Any) -> Any:
    """People write `"PORT": 8080`, and pass paths and secrets. Anything else is left to be refused."""
    if hasattr(value, "get_secret_value"):
        return value.get_secret_value()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return json.dumps(value) if isinstance(value, int | float) else value
