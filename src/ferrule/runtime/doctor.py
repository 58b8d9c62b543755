"""Tries each thing that ferrule needs. It is no admin operation, because it must work where they cannot."""

from __future__ import annotations

import os
import platform
import re
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal

from ferrule import sandbox
from ferrule.core import extras
from ferrule.core.errors import ConfigError, FerruleError
from ferrule.core.response import describe
from ferrule.gate.rules import Policy
from ferrule.journal.journal import Journal
from ferrule.models.endpoint import find_endpoint
from ferrule.runtime.project import SETTINGS, Project, find_project
from ferrule.runtime.runtime import Runtime
from ferrule.runtime.server_settings import FRONTS
from ferrule.store.database import Database
from ferrule.store.home import find_home, prepare_home
from ferrule.store.objects import configured_bucket
from ferrule.tools.shell.bash import find_bash
from ferrule.tools.shell.folders import OWN_CODE


@dataclass(frozen=True, slots=True)
class Finding:
    name: str
    status: Literal["ok", "warning", "failed"]
    detail: str
    fix: str = ""


async def examine(folder: str | None = None) -> list[Finding]:
    """What rests on something that failed is left out. No request is sent to a model."""
    home = find_home()
    findings = [Finding("python", "ok", f"{platform.python_version()} at {sys.executable}"), _home(home)]
    if findings[-1].status != "failed":
        findings.append(await _journal(home))
    stored = findings[-1].status == "ok"
    findings += [*_files(), _jail(), await _sandbox(home)]
    try:
        project = find_project(folder)
        Policy(project.rules)
    except FerruleError as error:
        return [
            *findings,
            Finding("project", "failed", describe(error), "correct it, or choose another with -C"),
        ]
    findings += [_shell(project), _model(project), _search(project), _server(project), _project(project)]
    findings += _kernel(project)
    sound = stored and not any(each.name == "kernel" and each.status == "failed" for each in findings)
    return [*findings, *_served(project)] if sound and project.serve else findings


def _home(home: Path) -> Finding:
    elsewhere = "set FERRULE_HOME to a folder that you can write to"
    try:
        prepare_home(home)
    except FerruleError as error:
        return Finding("home", "failed", describe(error).partition(". Set ")[0], elsewhere)
    if not os.access(home, os.W_OK | os.X_OK):
        return Finding("home", "failed", f"{home} cannot be written", elsewhere)
    if os.name == "posix" and home.stat().st_mode & 0o077:
        return Finding("home", "warning", f"other users can look into {home}", f"chmod 700 {home}")
    return Finding("home", "ok", str(home))


async def _journal(home: Path) -> Finding:
    try:
        journal = Journal(home)
        try:
            await journal.sweep()
            await journal.db.write(lambda tx: None, durable=True)
            if journal.db.dialect == "postgresql":
                return _postgres(journal.db)
        finally:
            journal.close()
    except Exception as error:
        fix = (
            "free some space, end what locks it, or restore it from a copy; a new FERRULE_HOME starts afresh"
        )
        if os.environ.get("FERRULE_DATABASE_URL", "").strip():
            fix = "start the server, or correct FERRULE_DATABASE_URL; docs/postgres.md says what it needs"
        if isinstance(error, ConfigError) and (
            named := re.search(r"FERRULE_(SECRET_KEY|FILES_URL)|AWS_\w+", str(error))
        ):
            fix = f"correct {named[0]}; docs/backups.md and docs/configuration.md say what it needs"
        return Finding("journal", "failed", describe(error), fix)
    return Finding("journal", "ok", "it can be read and written")


def _files() -> list[Finding]:
    try:
        if bucket := configured_bucket():
            bucket.check()
            return [Finding("files", "ok", f"{bucket.url} can be written, read and deleted from")]
    except FerruleError as error:
        fix = "start the store and create the bucket, or correct FERRULE_FILES_URL and the AWS_* settings"
        return [Finding("files", "failed", describe(error), fix)]
    if os.environ.get("FERRULE_DATABASE_URL", "").strip():
        detail = "they are kept in the home, so other machines cannot read them"
        return [Finding("files", "warning", detail, "set FERRULE_FILES_URL, unless this is the only machine")]
    return []


def _postgres(db: Database) -> Finding:
    from ferrule.store.postgres.health import examine

    detail, fix = examine(db)
    return Finding("journal", "warning" if fix else "ok", detail, fix)


def _jail() -> Finding:
    jail = sandbox.jail_status()
    detail = jail.detail if jail.available else f"{jail.detail}, so code runs on monty, a subset of Python"
    return Finding("jail", "warning" if jail.fix else "ok", detail, jail.fix)


class _NoTools:
    async def answer(self, request: sandbox.Request) -> sandbox.Answer:
        return sandbox.Answer()


async def _sandbox(home: Path) -> Finding:
    started, fix = time.monotonic(), "mend the jail first; docs/sandbox.md says what a sandbox needs"
    try:
        box = await sandbox.open_sandbox(sandbox.SandboxSpec(home=home), _NoTools())
        try:
            sums = await box.run("print(6 * 7)", {}, time.time())
            peek = await box.run("import os; os.listdir('/')", {}, time.time())
        finally:
            await box.close()
    except Exception as error:
        return Finding("sandbox", "failed", describe(error), fix)
    if sums.stdout.strip() != "42":
        return Finding("sandbox", "failed", f"it could not run code: {sums.error}", fix)
    if peek.error is None:
        return Finding("sandbox", "failed", "its code could list this machine's files", fix)
    took = time.monotonic() - started
    return Finding("sandbox", "ok", f"it ran code and was refused the machine's files, in {took:.1f} s")


def _shell(project: Project) -> Finding:
    if not (bash := find_bash()):
        return Finding("shell", "warning", "ShellTools has no bash", "install it, or on Windows use WSL")
    if not sandbox.jail_status().available:
        fix = "mend the jail, or accept that with ShellTools(confine=False)"
        return Finding("shell", "warning", "with no jail, its commands have all your rights", fix)
    detail = f"{bash}, confined to its folder. If that holds {project.root}, {OWN_CODE}"
    return Finding("shell", "ok", detail)


def _model(project: Project) -> Finding:
    if not (name := os.environ.get("FERRULE_MODEL", "").strip() or project.model):
        fix = f"set FERRULE_MODEL, or model in {SETTINGS}, to anthropic/NAME or openai/NAME"
        return Finding("model", "warning", "none is set, so only agents that name their own have one", fix)
    try:
        endpoint = find_endpoint(name, project.options_for(name).get("base_url"), None, {})
    except FerruleError as error:
        return Finding("model", "failed", describe(error), "correct that setting")
    if endpoint.official and not endpoint.key:
        fix = f"set {endpoint.key_variable}, or {endpoint.url_variable} for a server that needs none"
        return Finding("model", "failed", f"{name} has no key", fix)
    key = f"the key in {endpoint.key_variable}" if endpoint.key else "no key"
    return Finding("model", "ok", f"{name} at {endpoint.address}, with {key} (no request was sent)")


def _search(project: Project) -> Finding:
    from ferrule.retrieval import hub
    from ferrule.retrieval.models import embedder_source
    from ferrule.retrieval.settings import cache_folder

    try:
        name = project.search.with_environment().embedder
    except FerruleError as error:
        return Finding("search", "failed", describe(error), "correct that variable")
    if name == "none":
        return Finding("search", "ok", "by words alone, as is set")
    if name.startswith("openai/"):
        return Finding("search", "ok", f"by words, and by meaning with {name} (no request was sent)")
    if not extras.installed("knowledge"):
        return Finding("search", "warning", "by words alone", extras.command("knowledge"))
    source = embedder_source(name, project.root)
    if isinstance(source, Path) and not hub.weights_in(source):
        return Finding("search", "failed", f"{source} holds no ONNX model", "correct embedder under [search]")
    fetched = isinstance(source, Path) or hub.weights_in(hub.folder_of(source, cache_folder()))
    later = "" if fetched else ", which is downloaded on first use"
    return Finding("search", "ok", f"by words, and by meaning with {source}{later}")


def _server(project: Project) -> Finding:
    settings = project.server
    if not extras.installed("server"):
        return Finding("server", "warning", "`serve` needs an extra", extras.command("server"))
    if not (fronts := ", ".join(filter(settings.serves, FRONTS))):
        fix = "name those to serve: fronts = { mcp = true } under [server], or serve --enable mcp"
        return Finding("server", "warning", f"no front is on at {settings.host}", fix)
    return Finding("server", "ok", f"`serve` offers {fronts} at {settings.host} port {settings.port}")


def _project(project: Project) -> Finding:
    if not (project.root / SETTINGS).exists():
        fix = "run `ferrule init DIR`, or name a project with -C"
        return Finding("project", "warning", f"{project.root} has no {SETTINGS}", fix)
    count = len(project.rules)
    return Finding(
        "project", "ok", f"{project.root / SETTINGS}, with {count} policy rule{'s' * (count != 1)}"
    )


def _kernel(project: Project) -> list[Finding]:
    from ferrule.kernel.checks import problems_in
    from ferrule.kernel.discovery import sources_in
    from ferrule.services import SERVICES

    if not (sources := sources_in(project.root)):
        return []
    problems = problems_in(project.root, sources, SERVICES.keys() - project.services.off)
    failed = [Finding("kernel", "failed", p.what, p.fix) for p in problems]
    counts = f"{len(sources.tools)} for tools and {len(sources.plugins)} for plugins"
    return failed or [Finding("kernel", "ok", f"its files load and fit together: {counts}")]


def _served(project: Project) -> list[Finding]:
    try:
        with Runtime(project=project) as runtime:
            count, names = len(runtime.catalog.own()), [each.name for each in runtime.catalog]
    except FerruleError as error:
        return [Finding("tools", "failed", describe(error), f"correct the code, or serve in {SETTINGS}")]
    return [Finding("tools", "ok", f"{count} from {', '.join(project.serve)}"), *_misspelt(project, names)]


def _misspelt(project: Project, names: list[str]) -> Iterator[Finding]:
    """Only a near miss counts, since a rule may be for a field, or for a tool that is not served."""
    for number, rule in enumerate(Policy(project.rules).rules, 1):
        if any(fnmatchcase(name, rule.tool) for name in names):
            continue
        glob = rule.tool.lower().replace("_", "")
        meant = [name for name in names if fnmatchcase(name.lower().replace("_", ""), glob)]
        meant += [name for name in names if name.endswith(f".{rule.tool}")]
        if meant := meant or get_close_matches(rule.tool[:200], names, n=1, cutoff=0.9):
            detail = f"rule {number} is for {rule.tool}, which matches no tool that is served"
            yield Finding("policy", "warning", detail, f"if it is meant for {meant[0]}, correct its tool")
