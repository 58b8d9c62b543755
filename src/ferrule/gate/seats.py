"""An agent that was built by hand serves one run at a time. Others wait their turn."""

from __future__ import annotations

import threading
import weakref
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from ferrule.core.bridge import Latch, holds_loop, wait
from ferrule.core.errors import Conflict
from ferrule.gate.call import Call

_lock = threading.Lock()
_queues: dict[int, deque[Latch]] = {}
_served: dict[int, set[str]] = {}


@asynccontextmanager
async def turn_at(thing: object) -> AsyncIterator[None]:
    """A fair lock on any object, which works across threads and event loops."""
    turn = Latch()
    with _lock:
        queue = _queues.setdefault(id(thing), deque())
        queue.append(turn)
        first = len(queue) == 1
    try:
        if not first:
            if holds_loop():
                raise Conflict(
                    f"this {type(thing).__name__} is serving another run, and waiting for it here would "
                    "freeze the event loop. Use `await ferrule.run(...)`, or build one for each run"
                )
            await wait(turn)
        yield
    finally:
        with _lock:
            queue.remove(turn)
            if queue:
                queue[0].set()
            else:
                del _queues[id(thing)]


@asynccontextmanager
async def taken(agent: object, outer: Call | None) -> AsyncIterator[None]:
    run = outer.run if outer else None
    while run and not (run.root and run.root.operation.owner is agent and run.record.kind == "run"):
        run = run.outer
    if run:  # it is this agent's own run that starts another
        yield
    else:
        async with turn_at(agent):
            yield


def note_served(agent: object, nonce: str) -> None:
    if id(agent) not in _served:
        with suppress(TypeError):
            weakref.finalize(agent, _served.pop, id(agent), None)
            _served[id(agent)] = set()
    _served.get(id(agent), set()).add(nonce)


def has_served(agent: object, nonce: str) -> bool:
    return nonce in _served.get(id(agent), ())
