"""Spells a server as one agent wants it, and merges that into the entry that the agent already has."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from ferrule.mcp.configs.agents import Agent
from ferrule.mcp.configs.entry import Entry
from ferrule.mcp.configs.parsing import URL_KEYS, approval_keys, as_text, entry_of
from ferrule.mcp.configs.placeholders import PLACEHOLDER, normalised, rewritten, spelt
from ferrule.mcp.servers import Remote, Stdio, Transport

Note = Callable[[str], None]

_TRANSPORT_KEYS = (
    *("type", "transport", "command", "args", "env", "environment", "env_vars"),
    *(*URL_KEYS, "headers", "http_headers", "env_http_headers", "bearer_token_env_var"),
)
_WITH_CWD = ("vscode", "codex", "gemini", "qwen")
_TYPED = ("claude-code", "vscode", "codebuddy")
_GEMINI = {"timeout_s": "timeout", "only": "includeTools", "without": "excludeTools"}
_OPTIONS = {
    "codex": {
        "timeout_s": "tool_timeout_sec",
        "connect_timeout_s": "startup_timeout_sec",
        "only": "enabled_tools",
        "without": "disabled_tools",
    },
    "gemini": _GEMINI,
    "qwen": _GEMINI,
    "windsurf": {"without": "disabledTools"},
    "zed": {"timeout_s": "timeout"},
    "opencode": {"timeout_s": "timeout"},
}
_RICHER = re.compile(r"\$\{(?:input:|file:|userHome|pathSeparator)|\{file:")


def entry_for(
    agent: Agent, entry: Entry, existing: Any, note: Note, *, nested: bool = False
) -> dict[str, Any] | None:
    """What the agent's file should hold, or None to leave it alone. `nested` is OpenCode's second form."""
    transport = entry.transport
    if transport is None or not entry.enabled:
        note(f"left out, since {entry.reason or 'it is switched off'}")
        return None
    if transport.type == "sse" and agent.name in ("codex", "zed"):
        note(f"left out, since {agent.title} does not speak SSE")
        return None
    wanted = (
        _local(agent, transport, note) if isinstance(transport, Stdio) else _remote(agent, transport, note)
    )
    options = _options(agent, entry, note, nested)
    if not isinstance(existing, dict):
        return wanted | options
    old = entry_of(entry.name, existing, agent.name, None, lambda _: None)
    if not old.enabled:
        note(f"it stays switched off in {agent.title}")
    if agent.placeholder is None and old.transport == transport:
        return existing | options
    if old.transport and old.transport.type == transport.type:
        wanted = _in_the_same_keys(agent, wanted, existing)
    ours = _TRANSPORT_KEYS + ("cwd",) * (agent.name in _WITH_CWD)
    kept = {key: value for key, value in existing.items() if key in wanted or key not in ours or not value}
    merged = kept | {key: _merged(agent, existing.get(key), value) for key, value in wanted.items()}
    if merged != existing and (keys := approval_keys(existing)):
        note(f"its {', '.join(keys)} stays, and now applies to the changed server")
    return merged | options


def _local(agent: Agent, transport: Stdio, note: Note) -> dict[str, Any]:
    passed = [
        name for name, value in transport.env.items() if agent.name == "codex" and _variable(value) == name
    ]
    for name in passed:
        _no_default(agent, transport.env[name], note)
    env = {name: spelt(value, agent, note) for name, value in transport.env.items() if name not in passed}
    command, *args = (spelt(text, agent, note) for text in (transport.command, *transport.args))
    cwd = transport.cwd and spelt(transport.cwd, agent, note)
    if cwd and agent.name not in _WITH_CWD:
        note(f"{agent.title} has no setting for the folder that it starts in")
        cwd = None
    if agent.name == "opencode":
        return _filled(type="local", command=[command, *args], environment=env)
    entry = _filled(**_type(agent, transport), command=command, args=args, env=env, env_vars=passed, cwd=cwd)
    return entry | {"args": args} if agent.name == "zed" else entry  # Zed requires the key


def _remote(agent: Agent, transport: Remote, note: Note) -> dict[str, Any]:
    if agent.name == "codex":
        return _for_codex(agent, transport, note)
    theirs = rewritten(transport, lambda text: spelt(text, agent, note))
    if agent.name == "claude-desktop":
        note(f"{agent.title} starts only programs, so it will reach the server with `npx mcp-remote`")
        # Values go through the environment, since other users can see a program's arguments.
        env = {f"MCP_HEADER_{index}": value for index, value in enumerate(theirs.headers.values(), 1)}
        flags = [
            part
            for name, variable in zip(theirs.headers, env, strict=True)
            for part in ("--header", f"{name}:${{{variable}}}")
        ]
        return _filled(command="npx", args=["-y", "mcp-remote", theirs.url, *flags], env=env)
    key = {"windsurf": "serverUrl", "qwen": "httpUrl" if theirs.type == "http" else "url"}.get(
        agent.name, "url"
    )
    return _filled(**_type(agent, transport), **{key: theirs.url}, headers=dict(theirs.headers))


def _for_codex(agent: Agent, transport: Remote, note: Note) -> dict[str, Any]:
    bearer, from_env, headers = None, {}, {}
    for name, value in transport.headers.items():
        if name.lower() == "authorization" and value[:7].lower() == "bearer " and _variable(value[7:]):
            bearer = _variable(value[7:])
        elif variable := _variable(value):
            from_env[name] = variable
        else:
            headers[name] = spelt(value, agent, note)
            continue
        _no_default(agent, value, note)
    url = spelt(transport.url, agent, note)
    return _filled(url=url, bearer_token_env_var=bearer, http_headers=headers, env_http_headers=from_env)


def _type(agent: Agent, transport: Transport) -> dict[str, str]:
    if agent.name == "nomi":
        return {"transport": "streamable-http" if transport.type == "http" else transport.type}
    if agent.name == "opencode":
        return {"type": "remote"}
    typed = agent.name in _TYPED or (agent.name == "gemini" and transport.type != "stdio")
    return {"type": transport.type} if typed else {}


def _options(agent: Agent, entry: Entry, note: Note, nested: bool) -> dict[str, Any]:
    """What `entry` leaves unset stays as the agent has it."""
    keys = {} if nested else _OPTIONS.get(agent.name, {})
    options: dict[str, Any] = {}
    for option in ("timeout_s", "connect_timeout_s"):
        if (seconds := getattr(entry, option)) and option in keys:
            amount = seconds if agent.name in ("codex", "zed") else seconds * 1000
            options[keys[option]] = amount if agent.name == "codex" and amount % 1 else max(1, round(amount))
    for option, names in (("only", entry.only), ("without", entry.without or None)):
        if names is not None and option in keys:
            options[keys[option]] = list(names)
        elif names is not None:
            note(f"{agent.title} has no such tool filter, so tools that are off here are on there")
    return options


def _in_the_same_keys(agent: Agent, wanted: dict[str, Any], existing: dict[str, Any]) -> dict[str, Any]:
    """Where the agent takes several spellings, the entry keeps the one that it has."""
    wanted = dict(wanted)
    if "type" in existing and "type" not in wanted:
        wanted["type"] = existing["type"]
    optional = wanted.get("type") == "stdio" or agent.name in ("gemini", "vscode")
    if optional and "type" not in existing:
        wanted.pop("type", None)
    theirs, ours = ([key for key in URL_KEYS if entry.get(key)] for entry in (existing, wanted))
    if theirs and ours and agent.name in ("gemini", "qwen", "windsurf"):
        wanted[theirs[0]] = wanted.pop(ours[0])
    return wanted


def _merged(agent: Agent, old: Any, new: Any) -> Any:
    """`new`, but for the parts where `old` says the same in a way that an import cannot keep."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: _merged(agent, old.get(key), value) for key, value in new.items()}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [_merged(agent, *pair) for pair in zip(old, new, strict=True)]
    if isinstance(old, str) and (
        _RICHER.search(old) or (agent.name in ("gemini", "qwen") and "{" not in old)
    ):
        ours = normalised(old, agent.name, None, lambda _: None)
        return old if spelt(ours, agent, lambda _: None) == new else new
    return old if as_text(old) == new else new


def _variable(text: str) -> str | None:
    """The variable that the text consists of."""
    found = PLACEHOLDER.fullmatch(text)
    return found[1] if found else None


def _no_default(agent: Agent, text: str, note: Note) -> None:
    if (found := PLACEHOLDER.search(text)) and found[2] is not None:
        note(f"{agent.title} has no defaults for variables, so {found[1]} must be set")


def _filled(**keys: Any) -> dict[str, Any]:
    return {key: value for key, value in keys.items() if value}
