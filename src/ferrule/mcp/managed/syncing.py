"""Writes the stored servers into another agent's file. Placeholders go there, and never their values."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from ferrule.core.errors import Conflict
from ferrule.mcp import configs
from ferrule.mcp.managed import masking
from ferrule.mcp.managed.records import Managed
from ferrule.mcp.managed.table import Table


@dataclass(frozen=True, slots=True, kw_only=True)
class Synced:
    agent: str
    path: str
    servers: tuple[str, ...]
    changed: bool
    diff: str
    notes: tuple[str, ...]
    digest: str
    """Names the file's contents before and after, so that only the change that was shown is made."""
    written: bool = False
    backup: str | None = None
    settings: tuple[str, ...] = ()
    """What changes in ferrule along with the file."""


def preview(table: Table, agent: str) -> Synced:
    return _planned(table, agent)[1]


def apply(table: Table, agent: str, digest: str) -> Synced:
    plan, view = _planned(table, agent)
    return written(plan, view, digest)


def written(plan: configs.Plan, view: Synced, digest: str) -> Synced:
    if view.changed and view.digest != digest:
        raise Conflict(f"{plan.path} or the servers have changed since the diff was made; sync again")
    backup = plan.apply()
    return replace(view, written=view.changed, backup=str(backup) if backup else None)


def _planned(table: Table, agent: str) -> tuple[configs.Plan, Synced]:
    records = [each for each in table.all() if each.state != "off"]
    entries = [_entry(table, each) for each in records]
    plan = configs.plan_sync(agent, entries, home=Path.home())
    return plan, Synced(
        agent=plan.agent,
        path=str(plan.path),
        servers=tuple(each.name for each in records),
        changed=plan.changed,
        diff=masking.in_diff(plan.diff, (each.transport for each in entries if each.transport)),
        notes=(*plan.notes, *(note for pair in zip(records, entries, strict=True) for note in _lost(*pair))),
        digest=table.journal.vault.digest(repr((str(plan.path), plan.before, plan.after)).encode()),
    )


def _lost(record: Managed, entry: configs.Entry) -> Iterator[str]:
    """The agent talks to the server itself, so ferrule's restrictions end at its file."""
    if record.ask != "none":
        yield f"{record.name}: the agent's calls will not wait for ferrule's approvals"
    if refused := [name for name in entry.variables if name not in record.allowed]:
        yield f"{record.name}: the agent may give it {', '.join(refused)}, which ferrule does not"


def _entry(table: Table, record: Managed) -> configs.Entry:
    return configs.Entry(
        record.name,
        table.launch_of(record).transport,
        timeout_s=record.timeout_s,
        connect_timeout_s=record.connect_timeout_s,
        only=None if record.only is None else tuple(record.only),
        without=tuple(record.without),
    )
