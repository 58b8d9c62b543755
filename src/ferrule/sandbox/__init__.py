"""Where model-written code runs."""

from __future__ import annotations

import os

from ferrule.core.errors import ConfigError
from ferrule.sandbox.contract import Answer, Cell, Host, Raised, Request, Sandbox, SandboxSpec
from ferrule.sandbox.jail import Jail, JailStatus, jail_status

__all__ = [
    "Answer",
    "Cell",
    "Host",
    "Jail",
    "JailStatus",
    "Raised",
    "Request",
    "Sandbox",
    "SandboxSpec",
    "jail_status",
    "open_sandbox",
    "warm",
]


async def open_sandbox(spec: SandboxSpec, host: Host) -> Sandbox:
    """Start a Python session whose requests go to `host`. The caller closes it."""
    if spec.executor not in (None, "cpython"):
        raise ConfigError(f'the executor "{spec.executor}" is not available; use executor="cpython"')
    if os.name != "posix":
        raise ConfigError("the cpython executor needs fork, which this system lacks; run ferrule on Linux")
    from ferrule.sandbox.cpython.sandbox import CPythonSandbox

    return await CPythonSandbox.open(spec, host)


def warm() -> None:
    """Start the helper interpreter without waiting for it, so that the first sandbox opens sooner."""
    if os.name == "posix":
        from ferrule.sandbox.cpython.process import HELPER

        HELPER.start()
