"""What one invocation of the command works on: its project, and the runtime for it."""

from __future__ import annotations

import os
import shlex
from typing import TYPE_CHECKING

from ferrule.core.errors import ConfigError

if TYPE_CHECKING:
    from ferrule.runtime.runtime import Runtime

project: str | None = None
"""The folder that `-C` named."""


def choose_project(folder: str | None) -> None:
    global project
    if folder is not None:
        project = folder


def open_runtime(*, model: str | None = None) -> Runtime:
    """For `async with`. It asks for approvals inline at a terminal, and otherwise says what it waits for."""
    from ferrule.runtime.runtime import Runtime
    from ferrule.runtime.terminal import ask_here

    runtime = Runtime(project=project, model=model, front="cli")
    try:
        if model is not None:
            runtime.gate.model()  # so that a misspelt name starts no run
    except ConfigError:
        runtime.close()
        raise
    ask_here(runtime)
    return runtime


def command_line(*words: str, within: str | None = None) -> str:
    """A command that works when it is pasted. `within` is the project that it must act on."""
    from ferrule.runtime.terminal import program

    elsewhere = within is not None and within != os.getcwd()
    return shlex.join([program(), *(["-C", within] if within and elsewhere else []), *words])
