"""The gate and the call that the running code is inside."""

from __future__ import annotations

import threading
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from ferrule.core.errors import ConfigError, NotFound

if TYPE_CHECKING:
    from collections.abc import Awaitable, Callable

    from ferrule.core.principal import Principal
    from ferrule.gate.call import Call
    from ferrule.gate.gate import Gate

CALL: ContextVar[Call | None] = ContextVar("ferrule.call", default=None)
UNRECORDED: ContextVar[Any] = ContextVar("ferrule.unrecorded", default=None)
"""Stands for the call while one that came in by `gate.unrecorded` is carried out."""
GATE: ContextVar[Gate | None] = ContextVar("ferrule.gate", default=None)
CALLER: ContextVar[Principal] = ContextVar("ferrule.caller")
"""Whom an admin operation acts for, or whose run a factory is building an agent for."""
BUILDING: ContextVar[list[Callable[[], Awaitable[None]]] | None] = ContextVar(
    "ferrule.building", default=None
)
"""While a run's factory builds its agent: the cleanups of the run to come."""
# An application opens its runtime in one task and serves requests in others, which share no context.
OPEN_GATES: list[Gate] = []

_loading = threading.Lock()
_default: Callable[[], Gate] | None = None


def enclosing_call() -> Call | None:
    """A task that outlives the run which started it is outside that run."""
    call = CALL.get()
    return None if call is None or call.run.finished else call


def run_cleanups() -> list[Callable[[], Awaitable[None]]] | None:
    """Where to note what should be closed when the run ends. What a one-call run opens outlasts it."""
    if call := enclosing_call():
        return call.run.cleanups if call.run.record.kind == "run" else None
    return BUILDING.get()


def current_call() -> Call:
    """The call that this code is carrying out."""
    call: Call | None = enclosing_call() or UNRECORDED.get() or CALL.get()
    if call is None:
        raise NotFound("current_call() works only inside a tool, while ferrule is calling it")
    return call


def current() -> Gate:
    """The gate of the enclosing call or `Runtime`, or else that of the default runtime."""
    if call := enclosing_call():
        return call.run.gate
    if (gate := GATE.get()) and gate in OPEN_GATES:
        return gate
    return OPEN_GATES[-1] if OPEN_GATES else (_default or _load_default())()


def _load_default() -> Callable[[], Gate]:
    global _default
    from importlib.metadata import entry_points

    with _loading:
        for entry in entry_points(group="ferrule.runtime", name="default"):
            _default = entry.load()
    if _default is None:
        raise ConfigError("ferrule is not installed as a package; install it, or open a ferrule.Runtime")
    return _default
