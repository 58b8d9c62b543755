"""Gives a server the variables that a person allowed it, as it is launched."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Collection
from typing import TypeVar

from ferrule.core.errors import ConfigError, InvalidCall, nearest
from ferrule.mcp.configs.placeholders import PLACEHOLDER, rewritten, variables_in
from ferrule.mcp.failures import Code, ServerUnavailable
from ferrule.mcp.managed.records import Managed
from ferrule.mcp.servers import Stdio, Transport

T = TypeVar("T", bound=Transport)


def expanded(server: Managed, transport: T) -> T:
    """Any other placeholder gives its default, or else stays as it is written. Raises `ServerUnavailable`."""
    code = Code.COMMAND_START_FAILED if isinstance(transport, Stdio) else Code.CONNECTION_FAILED

    def value(found: re.Match[str]) -> str:
        name, default = found.groups()
        if name not in server.allowed:
            return found[0] if default is None else default
        if default is not None:
            return os.environ.get(name) or default
        if name not in os.environ:
            hint = "Set it in the environment that ferrule runs in."
            raise ServerUnavailable(server.name, code, f"the variable {name} is not set", hint)
        return os.environ[name]

    try:
        return rewritten(transport, lambda text: PLACEHOLDER.sub(value, text))
    except ConfigError as error:
        problem = f"with its variables filled in, {error}"
        raise ServerUnavailable(server.name, code, problem, "Check their values.") from None


def values_for(server: Managed) -> list[str]:
    return [os.environ[name] for name in server.allowed if name in os.environ]


def check_used(name: str, transport: Transport, variables: Collection[str]) -> None:
    used = variables_in(transport)
    for variable in variables:
        if variable not in used:
            raise InvalidCall(f"MCP server {name} does not use ${{{variable}}}{nearest(variable, used)}")


def advice(server: Managed, transport: Transport) -> str | None:
    """What to say of the placeholders that are not expanded."""
    if not (literal := [name for name in variables_in(transport) if name not in server.allowed]):
        return None
    command = shlex.join(["ferrule", "mcp", "enable", server.name, *(f"--allow={name}" for name in literal)])
    return f"{server.name} is not given the value of {', '.join(literal)}. To allow that: {command}"
