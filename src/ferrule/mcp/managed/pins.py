"""A tool's definition is a prompt that its server writes, so a change to it waits for a person."""

from __future__ import annotations

import difflib
import json
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

from ferrule.core.errors import Conflict
from ferrule.core.plain import digest
from ferrule.mcp.managed.records import Managed
from ferrule.mcp.servers import Tool

# Neither reaches a model or the gate, and some servers vary them from one listing to the next.
_UNPINNED = ("_meta", "icons")


@dataclass(frozen=True, slots=True, kw_only=True)
class Change:
    name: str
    kind: Literal["new", "changed"]
    diff: str
    digest: str
    """Names the definition that was shown, so that no other can be accepted in its place."""


def held(server: Managed, tool: Tool) -> Literal["new", "changed"] | None:
    if (pinned := server.pinned.get(tool["name"])) is None:
        return "new"
    return None if pinned == tool or _essence(pinned) == _essence(tool) else "changed"


def withheld(server: Managed, tool: Tool) -> str | None:
    """Why a tool with this definition may not be used."""
    if server.state == "off":
        return "its server is switched off"
    if not server.is_on(tool["name"]):
        return "it is switched off"
    if kind := held(server, tool):
        why = "it is new" if kind == "new" else "its definition has changed"
        return f"{why}, so it is held back until a person has run `{_command(server)}`"
    return None


def advice(server: Managed, names: list[str]) -> str | None:
    if not names:
        return None
    some = ", ".join(names[:5]) + f" and {len(names) - 5} more" * (len(names) > 5)
    return f"held back as new or changed: {some}. To look and decide: {_command(server)}"


def with_listing(server: Managed, tools: list[Tool]) -> Managed:
    """The first list is pinned as it is, since whoever added the server asked for just that."""
    pinned = {tool["name"]: tool for tool in tools} if server.listed is None else server.pinned
    return replace(server, listed=tools, pinned=pinned)


def changes(server: Managed) -> list[Change]:
    found = []
    for tool in server.listed or ():
        if kind := held(server, tool):
            before, after = _text(server.pinned.get(tool["name"])), _text(tool)
            lines = difflib.unified_diff(_lines(before), _lines(after), "accepted", "now", lineterm="")
            found.append(Change(name=tool["name"], kind=kind, diff="\n".join(lines), digest=digest(after)))
    return found


def accepted(server: Managed, seen: Mapping[str, str]) -> Managed:
    """`seen` has the digest of each tool's `Change`."""
    listed = {tool["name"]: tool for tool in server.listed or ()}
    for name, shown in seen.items():
        if name not in listed or digest(_text(listed[name])) != shown:
            raise Conflict(f"{server.name}.{name[:200]} is no longer as it was shown; look at it again")
    return replace(server, pinned=server.pinned | {name: listed[name] for name in seen})


def _command(server: Managed) -> str:
    return f"ferrule mcp accept {shlex.quote(server.name)}"


def _essence(tool: Tool) -> Tool:
    return {key: value for key, value in tool.items() if key not in _UNPINNED}


def _text(tool: Tool | None) -> str:
    return "" if tool is None else json.dumps(_essence(tool), indent=2, sort_keys=True, ensure_ascii=False)


def _lines(text: str) -> list[str]:
    return text.split("\n") if text else []
