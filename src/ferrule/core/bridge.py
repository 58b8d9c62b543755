"""The one bridge between sync callers and the async inside.

The gate and the store wait on nothing but `Latch`es. On an event loop a wait suspends the task;
under `block` the same code holds the thread instead. So a sync method goes through the very same
stages as an async one, from any thread, even that of a running loop.
"""

from __future__ import annotations

import asyncio
import contextlib
import threading
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


class _Thread(threading.local):
    blocking = False


_thread = _Thread()


class Latch:
    """Set once, from any thread; awaited from any thread or loop."""

    __slots__ = ("_wakers", "is_set")

    def __init__(self) -> None:
        self.is_set = False
        self._wakers: dict[Callable[[], None], None] = {}

    def set(self) -> None:
        self.is_set = True
        if self._wakers:
            for wake in list(self._wakers):
                wake()


def blocking() -> bool:
    """Whether a wait would hold this thread."""
    return _thread.blocking


def holds_loop() -> bool:
    """Whether a wait would hold the thread of a running event loop, and so all its tasks."""
    return _thread.blocking and asyncio._get_running_loop() is not None


def block(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine that waits only on latches to its end, on this thread."""
    before, _thread.blocking = _thread.blocking, True
    try:
        coroutine.send(None)
    except StopIteration as stop:
        return stop.value  # type: ignore[no-any-return]
    finally:
        _thread.blocking = before
    coroutine.close()
    raise RuntimeError("a sync call tried to await something that needs an event loop")


def unblocked(function: Callable[[], T]) -> T:
    """Call user code, which may start an event loop of its own."""
    before, _thread.blocking = _thread.blocking, False
    try:
        return function()
    finally:
        _thread.blocking = before


async def wait(*latches: Latch, timeout: float | None = None) -> bool:
    """Wait until one of the latches is set. False if the time ran out first."""
    if _thread.blocking:
        event = threading.Event()
        with _Waking(latches, event.set):
            event.wait(timeout)
    elif not any(latch.is_set for latch in latches):
        loop = asyncio.get_running_loop()
        future = loop.create_future()

        def resolve() -> None:
            if not future.done():
                future.set_result(None)

        def wake() -> None:
            if asyncio._get_running_loop() is loop:
                resolve()
            else:
                with contextlib.suppress(RuntimeError):  # the loop has closed
                    loop.call_soon_threadsafe(resolve)

        timer = None if timeout is None else loop.call_later(timeout, resolve)
        try:
            with _Waking(latches, wake):
                await future
        finally:
            if timer:
                timer.cancel()
    return any(latch.is_set for latch in latches)


async def outlast(latch: Latch) -> None:
    """Wait for something that cannot be taken back. A cancellation is raised only afterwards."""
    interruption: BaseException | None = None
    while not latch.is_set:
        try:
            await wait(latch)
        except (asyncio.CancelledError, KeyboardInterrupt) as error:
            interruption = error
    if interruption:
        raise interruption


class _Waking:
    def __init__(self, latches: tuple[Latch, ...], wake: Callable[[], None]) -> None:
        self._latches, self._wake = latches, wake

    def __enter__(self) -> None:
        for latch in self._latches:
            latch._wakers[self._wake] = None
        if any(latch.is_set for latch in self._latches):
            self._wake()

    def __exit__(self, *_: object) -> None:
        for latch in self._latches:
            latch._wakers.pop(self._wake, None)
