"""Plans an edit to an agent's file, so that a person can see it first, and applies it."""

from __future__ import annotations

import itertools
import json
import os
import stat
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ferrule.core.errors import ConfigError, Conflict
from ferrule.mcp.configs import jsonc, toml
from ferrule.mcp.configs.agents import agent_named, user_file
from ferrule.mcp.configs.document import Document, bytes_of, parse
from ferrule.mcp.configs.entry import Entry
from ferrule.mcp.configs.masking import masked_diff
from ferrule.mcp.configs.reading import MAX_SERVERS, Key, own_keys, spellings_of, value_at
from ferrule.mcp.configs.spelling import entry_for
from ferrule.mcp.servers import Server

Edit = tuple[Key, Any]
"""A key with its new value, or with None to remove it."""


@dataclass(frozen=True)
class Plan:
    agent: str
    path: Path
    diff: str
    """Unified and masked. Empty if nothing changes."""
    notes: tuple[str, ...]
    """What the agent cannot express, each starting with the server's name."""
    before: bytes | None = field(repr=False)
    after: bytes | None = field(repr=False)
    """None where there is to be no file."""
    entries: tuple[Key, ...] = ()
    """Where the entries are that it adds, changes or removes."""

    @property
    def changed(self) -> bool:
        return self.before != self.after

    def apply(self) -> Path | None:
        """Gives the backup's path, or None if there was no file or no change.

        Raises `Conflict` if the file is no longer as it was when this was planned.
        """
        if not self.changed:
            return None
        target = Path(os.path.realpath(self.path))  # a link stays a link
        try:
            if self.before is not None and target.exists() and not os.access(target, os.W_OK):
                raise ConfigError(f"cannot write {self.path}: it is read-only")
            target.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=".ferrule-", dir=target.parent) as folder:
                draft = _create(Path(folder, target.name), self.after or b"")
                if _current(self.path) != self.before:
                    raise Conflict(f"{self.path} has changed since the diff was made; sync again")
                backup = None
                if self.before is not None:
                    status = target.stat()
                    with suppress(PermissionError, AttributeError):  # only root may; Windows has no owners
                        os.chown(draft, status.st_uid, status.st_gid)
                    draft.chmod(stat.S_IMODE(status.st_mode))
                    backup = _back_up(self.path, self.before)
                if self.after is None:
                    target.unlink()
                else:
                    draft.replace(target)
                return backup
        except OSError as error:
            raise ConfigError(f"cannot write {self.path}: {error.strerror}") from None


def plan_sync(
    agent: str,
    servers: Iterable[Entry | Server],
    *,
    remove: Iterable[str] = (),
    home: Path,
    project: Path | None = None,
    defaults: Mapping[str, Any] | None = None,
) -> Plan:
    """Plans to put `servers` into the agent's user-level file, and to take out the names in `remove`.

    An `Entry` also carries timeouts and tool filters; a `Server` gives its name and transport alone.
    With `project`, the names also leave what Claude Code keeps in that file for that folder.
    `defaults` are settings of the agent's own, each written unless the file sets it.
    """
    owner = agent_named(agent)
    path = user_file(owner, home)
    data = _current(path)
    before = parse(path, data or b"")
    keys = own_keys(owner, before.values)
    for depth in range(1, len(keys[0]) + 1):
        if not isinstance(value_at(before.values, keys[0][:depth]) or {}, dict):
            raise ConfigError(f"{path}: {'.'.join(keys[0][:depth])} must map names to servers")
    entries = {
        each.name: each if isinstance(each, Entry) else Entry(each.name, each.transport) for each in servers
    }
    if len(entries) > MAX_SERVERS:
        raise ConfigError(f"cannot sync more than {MAX_SERVERS:,} servers")

    def places(name: str) -> list[Key]:
        found = [(*key, name) for key in keys]
        return [key for key in found if key not in keys and value_at(before.values, key) is not None]

    private = [("projects", folder, "mcpServers") for folder in spellings_of(project)]
    touched = [
        key
        for name in dict.fromkeys(remove)
        if name not in entries
        for key in (*places(name), *((*section, name) for section in private))
        if value_at(before.values, key) is not None
    ]
    edits: list[Edit] = [(key, None) for key in touched]
    notes = []
    for name, entry in entries.items():
        key = next(iter(places(name)), (*keys[0], name))
        existing, remarks = value_at(before.values, key), list[str]()
        wanted = entry_for(owner, entry, existing, remarks.append, nested=len(key) > len(owner.key) + 1)
        notes += [f"{name}: {remark}" for remark in dict.fromkeys(remarks)]
        if wanted is not None and (differences := list(_differences(key, existing, wanted))):
            edits += differences
            touched.append(key)
    for name, value in (defaults or {}).items():
        if name not in before.values:
            edits.append(((name,), value))
            touched.append((name,))
    if not edits:
        return Plan(owner.name, path, "", tuple(notes), data, data)
    after = _edited(before, edits)
    return Plan(owner.name, path, masked_diff(before, after), tuple(notes), data, after.data, tuple(touched))


def plan_undo(agent: str, path: Path, applied: Sequence[Plan]) -> Plan:
    """Plans to take back the plans that were `applied` to a file, in that order.

    A file that nothing else has touched gets its very bytes back. In any other, only their entries change.
    """
    data = wanted = _current(path)
    notes = []
    for plan in reversed(applied):
        if wanted == plan.after:
            wanted = plan.before
            continue
        now, then = parse(path, wanted or b""), parse(path, plan.before or b"")
        left = parse(path, plan.after or b"")
        edits: list[Edit] = []
        for key in plan.entries:
            present, original = value_at(now.values, key), value_at(then.values, key)
            if present is None or value_at(left.values, key) is not None:
                edits += _differences(key, present, original)
            elif present != original:
                notes.append(f"{key[-1]}: the file has a newer entry of this name, which stays")
        wanted = _edited(now, edits).data if edits else wanted
    diff = masked_diff(parse(path, data or b""), parse(path, wanted or b""))
    return Plan(agent, path, diff, tuple(notes), data, wanted)


def _differences(key: Key, old: Any, new: Any) -> Iterator[Edit]:
    """The smallest edits, so that comments inside an entry survive."""
    if isinstance(old, dict) and isinstance(new, dict):
        for name, value in new.items():
            yield from _differences((*key, name), old.get(name), value)
        yield from (((*key, name), None) for name in old if name not in new)
    elif old is not new and old != new:
        yield key, new


def _edited(before: Document, edits: list[Edit]) -> Document:
    """The result is parsed again and checked, so that a layout that an editor gets wrong is never saved."""
    syntax = toml if before.is_toml else jsonc
    text, expected = before.text, deepcopy(before.values)
    for key, value in edits:
        holder = expected
        for part in key[:-1]:
            holder[part] = holder = holder.get(part) or {}
        if value is None:
            del holder[key[-1]]
        else:
            holder[key[-1]] = value
    try:
        for key, value in edits:
            text = syntax.drop(text, key) if value is None else syntax.put(text, key, value)
        sound = _canonical(syntax.loads(text)) == _canonical(expected)
    except Exception:  # tomlkit raises many kinds, and their messages may quote a secret
        sound = False
    if not sound:
        raise ConfigError(
            f"{before.path} cannot be edited without changing other settings, so it is untouched"
        )
    return parse(before.path, before.encoded(text))


def _canonical(value: Any) -> Any:
    """Without empty tables, which TOML forgets once their last key has gone, and with NaN equal to itself."""
    if not isinstance(value, dict):
        return json.dumps(value, default=str)
    return {name: inner for name, each in value.items() if (inner := _canonical(each))}


def _current(path: Path) -> bytes | None:
    return bytes_of(path) if os.path.exists(path) else None


def _back_up(path: Path, data: bytes) -> Path:
    """Beside the link, not its target, which may be in a repository. No backup is ever replaced."""
    names = (path.with_name(f"{path.name}.ferrule-{number}.bak") for number in itertools.count(1))
    return _create(next(name for name in names if not os.path.lexists(name)), data)


def _create(path: Path, data: bytes) -> Path:
    """For its owner alone, since it may hold secrets."""
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    return path
