"""The runtime that a plain script gets, and the functions that act on whichever runtime is current."""

from __future__ import annotations

import atexit
import inspect
import os
import threading
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, TypeVar

from ferrule.gate.ambient import current
from ferrule.gate.gate import Gate
from ferrule.runtime.runtime import Runtime
from ferrule.runtime.terminal import ask_here

P = ParamSpec("P")
T = TypeVar("T")

_lock = threading.Lock()
_runtimes: dict[tuple[int, str | None, str | None], Runtime] = {}


def default_gate() -> Gate:
    """A forked child gets one of its own, as does a process that changes its home or project."""
    key = (os.getpid(), os.environ.get("FERRULE_HOME"), os.environ.get("FERRULE_PROJECT"))
    if key not in _runtimes:
        with _lock:
            if key not in _runtimes:
                runtime = Runtime()
                ask_here(runtime)
                atexit.register(lambda: runtime.close() if os.getpid() == key[0] else None)
                _runtimes[key] = runtime
    return _runtimes[key].gate


def _after_fork() -> None:
    """Another thread may have held the lock, and no thread survives a fork."""
    global _lock
    _lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def current_runtime() -> Runtime:
    runtime: Runtime = current().runtime
    return runtime


def _on_current(method: Callable[Concatenate[Runtime, P], T]) -> Callable[P, T]:
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        return method(current_runtime(), *args, **kwargs)

    named: Any = call
    named.__name__ = named.__qualname__ = method.__name__
    named.__doc__, whole = method.__doc__, inspect.signature(method)
    named.__signature__ = whole.replace(parameters=list(whole.parameters.values())[1:])
    return call


run = _on_current(Runtime.run)
run_each = _on_current(Runtime.run_each)
start = _on_current(Runtime.start)
resume = _on_current(Runtime.resume)
cancel = _on_current(Runtime.cancel)
approvals = _on_current(Runtime.approvals)
approve = _on_current(Runtime.approve)
answer = _on_current(Runtime.answer)
reject = _on_current(Runtime.reject)
resolve = _on_current(Runtime.resolve)
