"""What one invocation of the command works on: its project, and the runtime for it."""

from __future__ import annotations

import os
import shlex
from typing import TYPE_CHECKING, Any

from ferrule.core.errors import ConfigError
from ferrule.core.principal import DEFAULT_TENANT

if TYPE_CHECKING:
    from ferrule.runtime.runtime import Runtime

project: str | None = None
"""The folder that `-C` named."""

tenant = DEFAULT_TENANT
"""The one that `--tenant` named."""

_tenant_named = False
_typed_in: str | None = None


def choose_project(folder: str | None) -> None:
    """Work in that folder, as git and make do, so that relative paths in user code mean the same."""
    global project, _typed_in
    if folder is None:
        return
    _typed_in = shell_folder()
    if home := os.environ.get("FERRULE_HOME"):  # another home would be another journal
        os.environ["FERRULE_HOME"] = os.path.abspath(os.path.expanduser(home))
    root = os.path.abspath(os.path.expanduser(folder))
    try:
        os.chdir(root)
    except FileNotFoundError:
        raise ConfigError(f"the project folder {root} does not exist") from None
    except OSError as error:
        raise ConfigError(f"cannot work in {root}: {error.strerror}") from None
    project = os.environ["PWD"] = os.getcwd()


def choose_tenant(name: str | None) -> None:
    global tenant, _tenant_named
    if name is not None:
        tenant, _tenant_named = name, True


def refuse_tenant(what: str) -> None:
    """Whoever names a tenant must not find that the others were touched too."""
    if _tenant_named:
        raise ConfigError(f"{what} covers every tenant, so it takes no --tenant")


def shell_folder() -> str:
    """Where the command was typed, and so where its advice will be pasted."""
    return _typed_in or os.getcwd()


def open_runtime(*, model: str | None = None) -> Runtime:
    """For `async with`. It asks for approvals inline at a terminal, and otherwise says what it waits for."""
    from ferrule.runtime.runtime import Runtime
    from ferrule.runtime.terminal import ask_here

    runtime = Runtime(project=project, model=model, front="cli", tenant=tenant)
    try:
        if model is not None:
            runtime.gate.model()  # so that a misspelt name starts no run
    except ConfigError:
        runtime.close()
        raise
    ask_here(runtime)
    return runtime


async def administer(operation: str, /, **arguments: Any) -> Any:
    """For a command that is one admin operation."""
    async with open_runtime() as runtime:
        return await runtime.admin(operation, **arguments)


def command_line(*words: str, within: str | None = None) -> str:
    """A command that works when it is pasted. `within` is the project that it must act on."""
    from ferrule.journal.cluster_name import is_folder_here
    from ferrule.runtime.terminal import program

    elsewhere = within is not None and is_folder_here(within) and within != shell_folder()
    whose = ["--tenant", tenant] if tenant != DEFAULT_TENANT else []
    return shlex.join([program(), *(["-C", within] if within and elsewhere else []), *whose, *words])
