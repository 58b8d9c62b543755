"""Where model-written code runs."""

from __future__ import annotations

import os

from ferrule.core.errors import ConfigError
from ferrule.sandbox.contract import Answer as Answer
from ferrule.sandbox.contract import Cell as Cell
from ferrule.sandbox.contract import Host as Host
from ferrule.sandbox.contract import Raised as Raised
from ferrule.sandbox.contract import Request as Request
from ferrule.sandbox.contract import Sandbox as Sandbox
from ferrule.sandbox.contract import SandboxSpec as SandboxSpec
from ferrule.sandbox.jail import Jail as Jail
from ferrule.sandbox.jail import JailStatus as JailStatus
from ferrule.sandbox.jail import jail_status as jail_status

# The cpython interpreter itself takes most of the least.
MIN_MEMORY_MB, MAX_MEMORY_MB = 64, 2**30


def executor_for(chosen: str | None, confine: bool = True) -> str:
    """With none chosen: `cpython` where it has a jail or needs none, and `monty` elsewhere."""
    return chosen or ("cpython" if not confine or jail_status().available else "monty")


async def open_sandbox(spec: SandboxSpec, host: Host) -> Sandbox:
    """Start a Python session whose requests go to `host`. The caller closes it."""
    if not spec.timeout_s > 0:
        raise ConfigError(f"a cell's timeout must be more than 0 seconds, got {spec.timeout_s}")
    if not MIN_MEMORY_MB <= spec.memory_mb <= MAX_MEMORY_MB:
        raise ConfigError(
            f"memory_mb must be from {MIN_MEMORY_MB} to {MAX_MEMORY_MB:,}, got {spec.memory_mb}"
        )
    executor = executor_for(spec.executor, spec.confine)
    if executor == "monty":
        from ferrule.sandbox.monty.sandbox import MontySandbox

        return await MontySandbox.open(spec, host)
    if executor != "cpython":
        raise ConfigError(f'the executor "{executor}" is not available; use "cpython" or "monty"')
    if not hasattr(os, "fork"):
        raise ConfigError('the cpython executor needs fork, which this system lacks; use executor="monty"')
    from ferrule.sandbox.cpython.sandbox import CPythonSandbox

    return await CPythonSandbox.open(spec, host)


def warm() -> None:
    """Start the forkserver without waiting for it, so that the first sandbox opens sooner."""
    if hasattr(os, "fork"):
        from ferrule.sandbox.cpython.process import FORKSERVER

        FORKSERVER.start()
