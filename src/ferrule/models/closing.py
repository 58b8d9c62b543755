"""Closes each SDK client although its user never does, so that aiohttp reports no unclosed session."""

from __future__ import annotations

import asyncio
import atexit
import os
import weakref
from collections.abc import AsyncGenerator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

_EXIT_WAIT_S = 1


@dataclass(frozen=True, slots=True)
class _Place:
    process: int
    loop: asyncio.AbstractEventLoop
    guard: weakref.ref[AsyncGenerator[None]]


# Held here, a client cannot be collected in a cycle with its owner before it has been closed.
_open: dict[Any, _Place] = {}


async def guard(client: Any) -> AsyncGenerator[None]:
    """Close `client` when the running loop shuts down, when the result is dropped, or else at exit.

    An event loop finishes its async generators in the first two cases, and offers no other such hook.
    """
    generator = _close_at_end(client)
    _open[client] = _Place(os.getpid(), asyncio.get_running_loop(), weakref.ref(generator))
    await anext(generator)
    return generator


async def close_stranded() -> None:
    """Close the clients of loops that were closed without being shut down."""
    for client, place in _open.copy().items():
        if place.loop.is_closed():
            await _close(client)


async def _close(client: Any) -> None:
    if _open.pop(client, None):
        await client.close()


async def _close_at_end(client: Any) -> AsyncGenerator[None]:
    try:
        yield
    finally:
        await _close(client)


async def _finish(client: Any, place: _Place) -> None:
    generator = place.guard()
    await (generator.aclose() if generator else _close(client))


@atexit.register
def _close_at_exit() -> None:
    for client, place in _open.copy().items():
        # A forked child shares its parent's sockets, and must leave them alone.
        if place.process != os.getpid():
            continue
        with suppress(RuntimeError, TimeoutError):
            if place.loop.is_closed():
                asyncio.run(_finish(client, place))
            elif place.loop.is_running():
                asyncio.run_coroutine_threadsafe(_finish(client, place), place.loop).result(_EXIT_WAIT_S)
            # Running a stopped loop must not carry on tasks that the program left on it.
            elif not asyncio.all_tasks(place.loop):
                place.loop.run_until_complete(_finish(client, place))
