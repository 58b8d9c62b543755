"""Adds a server, and changes what is stored about it."""

from __future__ import annotations

import os
import time
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, TypeAlias

from ferrule.core.errors import InvalidCall, nearest
from ferrule.core.spelling import spellings
from ferrule.mcp.managed.records import Launch, Managed
from ferrule.mcp.managed.table import Table
from ferrule.mcp.servers import Stdio, Transport

Added: TypeAlias = Literal["added", "replaced", "unchanged", "clash"]

_READERS = {"resources": ("list_resources", "read_resource"), "prompts": ("list_prompts", "get_prompt")}


def anchored(transport: Transport, folder: Path) -> Transport:
    """A program that names something in `folder` is started there, so that it works from any other."""
    if not isinstance(transport, Stdio):
        return transport
    if transport.cwd:
        return (
            replace(transport, cwd=str(folder / transport.cwd)) if _is_relative(transport.cwd) else transport
        )
    named = [each.rpartition("=")[2] for each in transport.args] + [transport.command] * (
        os.sep in transport.command
    )
    if any(_is_relative(each) and os.path.exists(folder / each) for each in named):
        return replace(transport, cwd=str(folder))
    return transport


def standing(table: Table, name: str, launch: Launch) -> Added:
    """What adding it would do, short of replacing a namesake."""
    return _standing(table, table.find(name), launch)


async def add(table: Table, name: str, launch: Launch, *, overwrite: bool, **settings: Any) -> Added:
    """A replacement keeps what restricted its namesake, and none of what that was granted."""
    now = time.time()
    new = Managed(name=name, launch=table.seal(launch), created_at=now, updated_at=now, **settings)
    new.server(launch.transport)  # checks the name and the limits
    status: Added = "added"

    def change(old: Managed | None) -> Managed:
        nonlocal status
        status = _standing(table, old, launch)
        if old is None:
            return new
        if not overwrite:
            return old
        status = "replaced"
        only = old.only if new.only is None else new.only
        return replace(new, ask=old.ask, only=only, without=sorted({*old.without, *new.without}))

    await table.write(name, change)
    return status


def switched(record: Managed, tools: Collection[str], *, on: bool) -> Managed:
    """A misspelt name would leave on the very tool that was meant to be off, so each is checked."""
    known = [tool["name"] for tool in record.listed or ()] + record.without
    known += [name for each in record.capabilities for name in _READERS.get(each, ())]
    names = set()
    for tool in tools:
        meant = tool if tool in known else next((n for n in known if tool in spellings(n)), None)
        if meant is None:
            raise InvalidCall(f"MCP server {record.name} has no tool {tool}{nearest(tool, known)}")
        names.add(meant)
    if not on:
        return replace(record, without=sorted({*record.without, *names}))
    only = None if record.only is None else sorted({*record.only, *names})
    return replace(record, only=only, without=sorted(set(record.without) - names))


def configured(
    record: Managed, settings: Mapping[str, Any], allow: Collection[str], forbid: Collection[str]
) -> Managed:
    """Settings that are None stay as they are. The change may be a cure, so any back-off ends."""
    given = {key: value for key, value in settings.items() if value is not None}
    allowed = sorted({*record.allowed, *allow} - set(forbid))
    return replace(record, **given, allowed=allowed, failures=0, updated_at=time.time())


def _standing(table: Table, old: Managed | None, launch: Launch) -> Added:
    return "added" if old is None else "unchanged" if table.launch_of(old) == launch else "clash"


def _is_relative(path: str) -> bool:
    return bool(path) and not (os.path.isabs(path) or path.startswith(("~", "${")))
