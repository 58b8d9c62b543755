"""Stores the servers that other agents' files name. It starts none, and grants none anything."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from ferrule.core.errors import ConfigError, NotFound, nearest
from ferrule.mcp import configs
from ferrule.mcp.managed import editing, masking
from ferrule.mcp.managed.gateway import is_gateway
from ferrule.mcp.managed.records import Launch
from ferrule.mcp.managed.table import Table


@dataclass(frozen=True, slots=True, kw_only=True)
class Candidate:
    name: str
    status: editing.Added | Literal["skipped"]
    importable: bool
    reason: str | None
    source: str
    agent: str | None
    enabled: bool
    transport: dict[str, Any] | None
    variables: tuple[str, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class Imported:
    servers: tuple[Candidate, ...]
    warnings: tuple[str, ...]
    errors: tuple[str, ...]
    """One for each file that was detected and could not be read."""


@dataclass(frozen=True, slots=True)
class Found:
    files: list[configs.Config]
    errors: list[str]


def read(path: str | None, agent: str | None, only: Collection[str], project: Path) -> Found:
    agent = agent and configs.agent_named(agent).name
    detected = configs.detect(Path.home(), project)
    users = {file.path.resolve() for file in detected if file.scope == "user"}
    found = Found([], [])
    if path is not None:
        file = Path(path).expanduser().absolute()
        folder = file.parents[1] if file.parent.name.startswith(".") else file.parent
        found.files.append(_read(file, agent, project, None if file.resolve() in users else folder))
    for each in () if path else (each for each in detected if agent in (None, each.agent)):
        try:
            found.files.append(
                _read(each.path, each.agent, project, None if each.scope == "user" else project)
            )
        except ConfigError as error:
            found.errors.append(str(error))
    names = [entry.name for _, entry in _entries(found)]
    for name in only:
        if name not in names:
            raise NotFound(f"no MCP server {name[:200]} was found{nearest(name, names)}")
    if only:
        found.files[:] = [
            replace(file, servers=tuple(each for each in file.servers if each.name in only))
            for file in found.files
        ]
    return found


def preview(table: Table, found: Found) -> Imported:
    candidates: list[Candidate] = []
    first: dict[str, Launch] = {}
    for file, entry in _entries(found):
        if (launch := _launch(entry)) is None:
            candidates.append(_candidate(file, entry, "skipped", entry.reason))
            continue
        status = editing.standing(table, entry.name, launch)
        if status == "added" and first.setdefault(entry.name, launch) is not launch:
            status = "unchanged" if first[entry.name] == launch else "clash"
        candidates.append(_candidate(file, entry, status))
    return _imported(found, candidates)


async def store(table: Table, found: Found, *, overwrite: bool) -> Imported:
    """Where two files name one server, the first has it."""
    candidates: list[Candidate] = []
    seen: set[str] = set()
    for file, entry in _entries(found):
        if (launch := _launch(entry)) is None:
            candidates.append(_candidate(file, entry, "skipped", entry.reason))
            continue
        try:
            differs = entry.name not in seen and editing.standing(table, entry.name, launch) == "clash"
            settings = _settings(file, entry)
            status = await editing.add(table, entry.name, launch, overwrite=overwrite and differs, **settings)
        except ConfigError as error:
            candidates.append(_candidate(file, entry, "skipped", str(error)))
        else:
            seen.add(entry.name)
            candidates.append(_candidate(file, entry, status))
    return _imported(found, candidates)


def _read(path: Path, agent: str | None, project: Path, folder: Path | None) -> configs.Config:
    """`folder` is the project that the file belongs to, if it is not the user's own."""
    config = configs.read(path, agent, project=folder or project)
    config = replace(config, servers=tuple(map(_unless_gateway, config.servers)))
    if folder is None:
        return config
    anchored = (
        replace(each, transport=each.transport and editing.anchored(each.transport, folder))
        for each in config.servers
    )
    return replace(config, servers=tuple(anchored))


def _unless_gateway(entry: configs.Entry) -> configs.Entry:
    """Served to its own clients, it would start itself without end."""
    return (
        replace(entry, transport=None, reason="it is ferrule's own gateway") if is_gateway(entry) else entry
    )


def _entries(found: Found) -> Iterator[tuple[configs.Config, configs.Entry]]:
    return ((file, entry) for file in found.files for entry in file.servers)


def _launch(entry: configs.Entry) -> Launch | None:
    return Launch(transport=entry.transport, raw=entry.raw) if entry.transport else None


def _settings(file: configs.Config, entry: configs.Entry) -> dict[str, Any]:
    return {
        "source": str(file.path),
        "state": "available" if entry.enabled else "off",
        "only": None if entry.only is None else list(entry.only),
        "without": list(entry.without),
        "timeout_s": entry.timeout_s,
        "connect_timeout_s": entry.connect_timeout_s,
    }


def _candidate(
    file: configs.Config,
    entry: configs.Entry,
    status: editing.Added | Literal["skipped"],
    reason: str | None = None,
) -> Candidate:
    return Candidate(
        name=entry.name,
        status=status,
        importable=status != "skipped",
        reason=reason,
        source=str(file.path),
        agent=file.agent,
        enabled=entry.enabled,
        transport=masking.shown(entry.transport) if entry.transport else None,
        variables=entry.variables,
    )


def _imported(found: Found, candidates: list[Candidate]) -> Imported:
    warnings = tuple(warning for file in found.files for warning in file.warnings)
    return Imported(servers=tuple(candidates), warnings=warnings, errors=tuple(found.errors))
