"""Puts ferrule between an agent and its servers, by replacing their entries with one that starts ferrule."""

from __future__ import annotations

import itertools
import os
import shlex
import shutil
import sys
import sysconfig
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ferrule.core.errors import ConfigError, NotFound
from ferrule.mcp import configs
from ferrule.mcp.configs.agents import user_file
from ferrule.mcp.managed import editing, masking
from ferrule.mcp.managed.receipts import Receipt, Receipts, Was
from ferrule.mcp.managed.records import Managed, State
from ferrule.mcp.managed.syncing import Synced, written
from ferrule.mcp.managed.table import Table
from ferrule.mcp.servers import Remote, Stdio

NAME = "ferrule"
STARTUP_S = 60
"""The first listing waits for servers that start slowly, and Codex gives up after 10 s."""
_GRACE = "mcp_optional_startup_grace_ms"
"""Unless this is 0, Codex starts a turn after 1 s, without the tools of a server that is still starting.

Marking the entry `required` would do too, but then a broken project would keep Codex from starting at all.
"""
_SERVE = ("serve", "--stdio")
_DATABASE = "FERRULE_DATABASE_URL"


@dataclass(frozen=True, slots=True)
class _Setting:
    server: str
    state: State
    allow: tuple[str, ...] = ()
    forbid: tuple[str, ...] = ()

    def applied_to(self, record: Managed | None) -> Managed | None:
        return record and editing.configured(record, {"state": self.state}, self.allow, self.forbid)

    def __str__(self) -> str:
        given = f", and is given {', '.join(self.allow)}" if self.allow else ""
        taken = f", and is no longer given {', '.join(self.forbid)}" if self.forbid else ""
        return f"In ferrule, {self.server} will be {self.state}{given}{taken}."


@dataclass(frozen=True, slots=True)
class Change:
    table: Table
    plan: configs.Plan
    view: Synced
    settings: list[_Setting]
    receipt: Receipt
    """As it is to be afterwards."""

    async def apply(self, digest: str) -> Synced:
        """The receipt is there before the file changes, and goes only once all has been taken back."""
        receipts, path = Receipts(self.table), self.plan.path
        earlier = receipts.of(path)
        if self.receipt.plans:
            receipts.keep(path, self.receipt)
        try:
            view = written(self.plan, self.view, digest)
        except Exception:
            receipts.keep(path, earlier)
            raise
        for setting in self.settings:
            await self.table.write(setting.server, setting.applied_to)
        receipts.keep(path, self.receipt)
        return view


def is_gateway(entry: configs.Entry) -> bool:
    if not isinstance(program := entry.transport, Stdio) or not set(_SERVE) <= set(program.args):
        return False
    return NAME in (Path(program.command).stem, *program.args)


def command_for(project: Path) -> list[str]:
    """What a client runs to be served on stdio."""
    script = shutil.which(NAME, path=sysconfig.get_path("scripts"))
    return [*([script] if script else [sys.executable, "-m", NAME]), "-C", str(project), *_SERVE]


def planned(table: Table, agent: str, project: Path, *, undo: bool) -> Change:
    owner = configs.agent_named(agent)
    path = user_file(owner, Path.home())
    return _undoing(table, owner, path) if undo else _routing(table, owner, path, project)


def _routing(table: Table, agent: configs.Agent, path: Path, project: Path) -> Change:
    entries = configs.read(path, agent.name, project=project).servers if path.exists() else ()
    receipts = Receipts(table)
    earlier = receipts.of(path)
    known, servers = receipts.others(path), dict(earlier.servers)
    replaced, settings, notes = [], [], []
    for entry in (each for each in entries if not is_gateway(each)):
        record = table.find(entry.name)
        if record is None or table.launch_of(record).transport != entry.transport:
            notes += [_why_it_stays(entry, record, agent)] if entry.enabled else []
            continue
        replaced.append(entry.name)
        if not entry.enabled:
            continue
        if record.state == "off":
            notes.append(f"{entry.name}: it is off in ferrule, so {agent.title} loses its tools")
            continue
        withheld = [name for name in entry.variables if name not in record.allowed]
        servers.setdefault(entry.name, known.get(entry.name) or Was(record.state, withheld))
        if withheld or record.state != "everywhere":
            settings.append(_Setting(entry.name, "everywhere", allow=tuple(withheld)))
        notes += _differences(entry, record)
    taken = {each.name for each in entries}
    free = (name for name in (NAME, *(f"{NAME}-{n}" for n in range(2, len(taken) + 2))) if name not in taken)
    name = next(itertools.chain((each.name for each in entries if is_gateway(each)), free))
    served = [each for each in table.all() if each.state == "everywhere" or each.name in servers]
    own = _entry(name, table, agent, project, served, settings)
    defaults = {_GRACE: 0} if agent.name == "codex" else {}
    plan = configs.plan_sync(
        agent.name, [own], remove=replaced, home=Path.home(), project=project, defaults=defaults
    )
    if (_GRACE,) in plan.entries:
        notes.append(f"{_GRACE} = 0 makes {agent.title} wait for its servers' tools before its first turn")
    notes += _in_other_files(agent, path, project)
    receipt = Receipt([*earlier.plans, plan] if plan.changed else earlier.plans, servers)
    return _change(table, plan, replaced, notes, settings, receipt)


def _undoing(table: Table, agent: configs.Agent, path: Path) -> Change:
    receipts = Receipts(table)
    receipt, needed = receipts.of(path), receipts.others(path)
    if not (receipt.plans or receipt.servers):
        raise NotFound(
            f"there is nothing to undo: `ferrule mcp sync {agent.name} --gateway` has not been run"
        )
    settings = []
    for name, was in receipt.servers.items():
        if name not in needed and (record := table.find(name)):
            state = was.state if record.state == "everywhere" else record.state
            forbid = tuple(each for each in was.withheld if each in record.allowed)
            settings += [_Setting(name, state, forbid=forbid)] if forbid or state != record.state else []
    plan = configs.plan_undo(agent.name, path, receipt.plans)
    return _change(table, plan, list(receipt.servers), [], settings, Receipt())


def _change(
    table: Table,
    plan: configs.Plan,
    names: list[str],
    notes: list[str],
    settings: list[_Setting],
    receipt: Receipt,
) -> Change:
    view = Synced(
        agent=plan.agent,
        path=str(plan.path),
        servers=tuple(names),
        changed=plan.changed or bool(settings),
        diff=masking.in_diff(plan.diff, (table.launch_of(each).transport for each in table.all())),
        notes=(*plan.notes, *notes),
        settings=tuple(map(str, settings)),
        digest=table.journal.vault.digest(repr((str(plan.path), plan.before, plan.after, settings)).encode()),
    )
    return Change(table, plan, view, settings, receipt)


def _entry(
    name: str,
    table: Table,
    agent: configs.Agent,
    project: Path,
    served: list[Managed],
    settings: list[_Setting],
) -> configs.Entry:
    """An agent starts it with any folder and little environment, so nothing is left to either."""
    command, *args = command_for(project)
    wanted = {name for each in served for name in each.allowed} | {n for each in settings for n in each.allow}
    wanted |= {_DATABASE} & os.environ.keys()
    env = {"FERRULE_HOME": str(table.journal.home)}
    if agent.name in ("claude-code", "codebuddy"):  # which refuse a file that names an unset variable
        env |= {each: f"${{{each}:-}}" for each in sorted(wanted)}
    elif agent.placeholder or agent.name == "codex":
        env |= {each: f"${{{each}}}" for each in sorted(wanted)}
    return configs.Entry(
        name,
        Stdio(command, args, env),
        timeout_s=max((each.timeout_s or 0 for each in served), default=0) or None,
        connect_timeout_s=max([STARTUP_S, *(each.connect_timeout_s or 0 for each in served)]),
    )


def _why_it_stays(entry: configs.Entry, record: Managed | None, agent: configs.Agent) -> str:
    start = f"{entry.name}: its entry stays, and its calls go round the gate"
    if entry.transport is None:
        return f"{start}, since {entry.reason}"
    command = ["ferrule", "mcp", "import", "--from", agent.name, "--only", entry.name]
    if record is None:
        return f"{start}. To change that: {shlex.join(command)}"
    return f"{start}: ferrule has another of that name. To change that: {shlex.join(command)} --replace"


def _differences(entry: configs.Entry, record: Managed) -> Iterator[str]:
    """What the agent did for the server, and ferrule will not do unasked."""
    remote, name = entry.transport, shlex.quote(entry.name)
    if isinstance(remote, Remote) and not remote.has_credentials and record.listed is None:
        yield f"{entry.name}: logins do not carry over. If it needs one: ferrule mcp login {name}"
    if record.failure:
        yield f"{entry.name}: ferrule could not reach it last time. To see why: ferrule mcp test {name}"


def _in_other_files(agent: configs.Agent, path: Path, project: Path) -> Iterator[str]:
    """A project's file is shared with other people, and ferrule's own agents may read it."""
    for file in configs.detect(Path.home(), project):
        if file.agent == agent.name and file.path != path:
            try:
                found = configs.read(file.path, agent.name).servers
            except ConfigError as error:
                yield str(error)
                continue
            if names := ", ".join(each.name for each in found if each.enabled and not is_gateway(each)):
                yield f"{file.path} is left as it is, so calls to {names} go round the gate"
