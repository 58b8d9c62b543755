"""Where a tool's code runs: async code on the loop that set it up, and sync hooks on a thread."""

from __future__ import annotations

import asyncio
import contextvars
import inspect
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

from ferrule.core.bridge import Latch, outlast, wait
from ferrule.gate.lanes import Lane
from ferrule.kernel.base import ToolUnavailableError

_visits: set[asyncio.Task[None]] = set()  # a loop holds its tasks only weakly


async def on_loop(loop: asyncio.AbstractEventLoop, work: Callable[[], Awaitable[Any]]) -> Any:
    """As if it were awaited here: with this context, its own exception, and cancelled with its caller."""
    if asyncio._get_running_loop() is loop:
        return await work()
    if not loop.is_running():
        raise ToolUnavailableError("the event loop on which the kernel was booted is no longer running")
    visit = _Visit(work)
    loop.call_soon_threadsafe(visit.start, context=contextvars.copy_context())
    try:
        await wait(visit.done)
    except asyncio.CancelledError:
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(visit.cancel)
            await outlast(visit.done)
        raise
    if visit.error is not None:
        raise visit.error
    return visit.result


class _Visit:
    result: Any = None

    def __init__(self, work: Callable[[], Awaitable[Any]]) -> None:
        self._work, self.done = work, Latch()
        self.error: BaseException | None = asyncio.CancelledError()

    def start(self) -> None:
        self._task = asyncio.create_task(self._run())
        _visits.add(self._task)
        self._task.add_done_callback(_visits.discard)
        self._task.add_done_callback(lambda _: self.done.set())

    def cancel(self) -> None:
        self._task.cancel()

    async def _run(self) -> None:
        try:
            self.result, self.error = await self._work(), None
        except BaseException as error:
            self.error = error


async def on_lane(lane: Lane, function: Callable[[], Any]) -> Any:
    job = lane.submit(function)
    await wait(job.done)
    return job.outcome()


async def invoke(function: Callable[..., Any], *args: Any, lane: Lane | None = None) -> Any:
    """Call a hook or a callback of either kind without holding the loop."""
    if inspect.iscoroutinefunction(function):
        return await function(*args)
    try:
        chosen = lane or Lane.take()
    except RuntimeError:  # no thread starts while the interpreter exits
        return function(*args)
    chosen.blocked = True  # its owner may give it back before a cancellation has arrived here
    job = chosen.submit(partial(function, *args))
    try:
        await wait(job.done)
    finally:
        chosen.blocked = not job.done.is_set
        if lane is None:
            chosen.give_back()
    result = job.outcome()
    return await result if inspect.isawaitable(result) else result
