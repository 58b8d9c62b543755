"""Understands one entry, in any agent's spelling. Real files mix them, so every spelling is read anywhere."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ferrule.core.errors import ConfigError, nearest
from ferrule.mcp.configs.entry import Entry
from ferrule.mcp.configs.placeholders import normalised, rewritten
from ferrule.mcp.servers import Remote, Server, Stdio, Transport

URL_KEYS = ("httpUrl", "serverUrl", "url")
APPROVAL_KEYS = ("trust", "autoApprove", "alwaysAllow", "default_tools_approval_mode")
_TYPES = {
    "stdio": "stdio",
    "local": "stdio",
    "sse": "sse",
    "http": "http",
    "streamablehttp": "http",
    "remote": "auto",
}
_IN_MILLISECONDS = ("gemini", "qwen", "opencode", "claude-code")


def is_entry(value: Any) -> bool:
    return isinstance(value, dict) and (
        isinstance(value.get("command"), str | list)
        or any(isinstance(value.get(key), str) for key in URL_KEYS)
    )


def entry_of(name: str, raw: Any, agent: str | None, root: Path | None, warn: Callable[[str], None]) -> Entry:
    """A wrong entry gives a `reason` and a warning, never an error."""
    raw = json.loads(json.dumps(raw, default=str))  # TOML has dates
    if not isinstance(raw, dict):
        warn(reason := "its entry must be an object with a command or a url")
        return Entry(name, None, reason, raw=raw)
    off = _word(raw.get("enabled")) in ("false", "0", "no") or _word(raw.get("disabled")) in (
        "true",
        "1",
        "yes",
    )
    entry = Entry(name, None, enabled=not off, raw=raw)
    try:
        transport = rewritten(transport_in(raw, agent), lambda text: normalised(text, agent, root, warn))
        Server(name, transport)  # checks the name
        only = _names(raw, "enabled_tools", "includeTools")
        without = _names(raw, "disabled_tools", "excludeTools", "disabledTools") or ()
    except ConfigError as error:
        warn(str(error))
        return replace(entry, reason=str(error))
    if skipping := approval_keys(raw):
        warn(f"{', '.join(skipping)} is ignored: an import approves nothing")
    if raw.get("headersHelper"):
        warn("headersHelper is not run, so the headers that it makes are missing")
    if raw.get("envFile"):
        warn("envFile is not read, so the variables in it are missing")
    timeout, scale = _number(raw, "timeout", warn), 1
    if timeout and (agent in _IN_MILLISECONDS or (agent != "zed" and timeout >= 1000)):
        scale = 1000
    return replace(
        entry,
        transport=transport,
        timeout_s=_number(raw, "tool_timeout_sec", warn) or (timeout and timeout / scale),
        connect_timeout_s=_number(raw, "startup_timeout_sec", warn),
        only=only,
        without=without,
    )


def approval_keys(raw: dict[str, Any]) -> list[str]:
    tools = raw["tools"].values() if isinstance(raw.get("tools"), dict) else ()
    per_tool = any(isinstance(tool, dict) and "approval_mode" in tool for tool in tools)
    return [key for key in APPROVAL_KEYS if raw.get(key)] + ["approval_mode"] * per_tool


def as_text(value: Any) -> Any:
    """People write `"PORT": 8080`. Anything else is left to be refused."""
    return json.dumps(value) if isinstance(value, int | float) else value


def transport_in(raw: dict[str, Any], agent: str | None = None) -> Transport:
    """With its placeholders as they are written."""
    named = raw.get("type") or raw.get("transport")
    kind = _TYPES.get(re.sub(r"[-_ ]", "", _word(named)))
    if named and not kind:
        raise ConfigError(f"the type must be stdio, sse or streamable-http, not {named!r:.40}")
    url = next((raw[key] for key in URL_KEYS if raw.get(key)), None)
    if kind == "stdio" or (kind is None and raw.get("command")):
        return _stdio(raw)
    if not url:
        raise ConfigError(_missing(raw, "url") if kind else _missing(raw, "command", "url"))
    if raw.get("httpUrl") or (kind is None and agent in ("codex", "zed")):
        kind = "http"
    if isinstance(url, str) and re.match(r"\$?\{|\$\w", url := url.strip()):
        raise ConfigError("its url starts with a placeholder; write out http:// or https://")
    auto = kind in (None, "auto")
    sse = re.match(r"[^?#]*/sse/?($|[?#])", str(url)) if auto else kind == "sse"
    headers = named_in(raw, "headers") | named_in(raw, "http_headers")
    headers |= {name: f"${{{variable}}}" for name, variable in named_in(raw, "env_http_headers").items()}
    if variable := raw.get("bearer_token_env_var"):
        headers["Authorization"] = f"Bearer ${{{variable}}}"
    return Remote(url, headers, "sse" if sse else "http", guessed=auto)


def _stdio(raw: dict[str, Any]) -> Stdio:
    if isinstance(nested := raw.get("command"), dict):
        raw = {**raw, **nested, "command": nested.get("path")}
    command, args = raw.get("command"), raw.get("args") or []
    if not command:
        raise ConfigError(_missing(raw, "command"))
    passed = raw.get("env_vars") or []
    if not isinstance(args, list) or not isinstance(passed, list):
        raise ConfigError(f"{'env_vars' if isinstance(args, list) else 'args'} must be a list of strings")
    if isinstance(command, list):
        command, *args = command + args
    names = [str(each.get("name") if isinstance(each, dict) else each) for each in passed]
    env = {name: f"${{{name}}}" for name in names} | named_in(raw, "env") | named_in(raw, "environment")
    return Stdio(command, [*map(as_text, args)], env, raw.get("cwd") or None)


def _missing(raw: dict[str, Any], *keys: str) -> str:
    missing = "it has no " + " and no ".join(f'"{key}"' for key in keys)
    for found in raw:
        if found not in keys and (hint := nearest(found.lower(), keys)):
            return f"{missing}, but has {found!r:.40}{hint}"
    if len(keys) > 1 and raw.keys() & {"settings", "enabled", "disabled"}:
        return f"{missing}: it only adjusts a server that is defined elsewhere"
    return missing


def named_in(raw: Mapping[str, Any], key: str) -> dict[str, str]:
    if not isinstance(found := raw.get(key) or {}, Mapping):
        raise ConfigError(f"{key} must map names to strings")
    return {name: as_text(value) for name, value in found.items() if value is not None}


def _names(raw: dict[str, Any], *keys: str) -> tuple[str, ...] | None:
    """A filter that cannot be read is refused, since ignoring it would switch tools on."""
    lists = {key: raw[key] for key in keys if raw.get(key) is not None}
    for key, names in lists.items():
        if not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
            raise ConfigError(f"{key} must be a list of tools' names")
    return tuple(name for names in lists.values() for name in names) if lists else None


def _number(raw: dict[str, Any], key: str, warn: Callable[[str], None]) -> float | None:
    if raw.get(key) is None:
        return None
    try:
        if 0 < (number := float(str(raw[key]))) < math.inf:
            return number
    except ValueError:
        pass
    warn(f"{key} is ignored, since it is not a positive number")
    return None


def _word(value: Any) -> str:
    return str(value).strip().lower()
