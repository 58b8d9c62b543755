"""An event loop whose course depends only on the order of the host's answers.

It runs until nothing is ready, then takes one answer. It has no timers or sockets of its own.
"""

from __future__ import annotations

import asyncio
import functools
import inspect
import itertools
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from ferrule.sandbox.guest.clock import CLOCK
from ferrule.sandbox.guest.errors import format_error
from ferrule.sandbox.guest.link import LINK, CellEnded

_FOREVER_S = 1e9
_UNWIND_STEPS = 100_000
_serials = itertools.count(1)
_real_sleep = time.sleep


class _Ordered:
    """`asyncio.wait` keeps futures in sets, whose order would otherwise follow their addresses."""

    _serial = 0

    def __hash__(self) -> int:
        if not self._serial:
            self._serial = next(_serials)
        return self._serial


class Future(_Ordered, asyncio.Future[Any]):
    pass


class Task(_Ordered, asyncio.Task[Any]):
    pass


class Loop(asyncio.BaseEventLoop):
    _ready: deque[asyncio.Handle]

    def __init__(self) -> None:
        super().__init__()
        self._timers: dict[int, int] = {}
        self._tasks: dict[Task, None] = {}

    def run_until_complete(self, future: Any) -> Any:
        """Also from inside a task, which is how `asyncio.run` works in a cell."""
        LINK.check_may_ask()
        future = asyncio.ensure_future(awaitable(future), loop=self)
        outer = asyncio.current_task(self)
        if outer:
            asyncio._leave_task(self, outer)
        try:
            while not future.done():
                self._step()
                if LINK.ended:
                    raise CellEnded
        finally:
            if outer:
                asyncio._enter_task(self, outer)
        return future.result()

    def _step(self) -> None:
        if self._ready:
            self._run_next()
        elif LINK.expecting:
            LINK.deliver_one()
        elif threading.active_count() > 1:
            _real_sleep(0.001)
        else:
            raise RuntimeError("the cell waits for something that can never happen")

    def _run_next(self) -> None:
        handle = self._ready.popleft()
        if not handle.cancelled():
            handle._run()

    def unwind(self) -> int:
        """Cancel what the ended cell left behind, and say how many tasks that was."""
        left = [task for task in self._tasks if not task.done()]
        for task in left:
            task.cancel()
        for _ in range(_UNWIND_STEPS):
            if not self._ready:
                break
            self._run_next()
        self._ready.clear()
        self._tasks.clear()
        self._timers.clear()
        return len(left)

    def create_task(self, coro: Any, **options: Any) -> Task:
        task = Task(coro if asyncio.iscoroutine(coro) else _result_of(coro), loop=self, **options)
        self._tasks[task] = None
        task.add_done_callback(self._forget)
        return task

    def _forget(self, task: Any) -> None:
        self._tasks.pop(task, None)

    def create_future(self) -> Future:
        return Future(loop=self)

    def time(self) -> float:
        return CLOCK.peek()

    def call_later(self, delay: float, callback: Any, *args: Any, context: Any = None) -> Any:  # type: ignore[override]
        timer = asyncio.TimerHandle(self.time() + delay, callback, args, self, context)

        def ring(_: object, error: BaseException | None) -> None:
            del self._timers[id(timer)]
            CLOCK.advance(timer.when())
            self._ready.append(timer)

        if delay <= 0:
            self._ready.append(timer)
        else:
            self._timers[id(timer)] = LINK.start(ring, "sleep", args=[min(float(delay), _FOREVER_S)])
        return timer

    def call_at(self, when: float, callback: Any, *args: Any, context: Any = None) -> Any:  # type: ignore[override]
        return self.call_later(round(when - self.time(), 6), callback, *args, context=context)

    def _timer_handle_cancelled(self, timer: asyncio.TimerHandle) -> None:
        if id(timer) in self._timers:
            LINK.cancel(self._timers.pop(id(timer)))

    def run_in_executor(self, executor: Any, func: Any, *args: Any) -> Future:  # type: ignore[override]
        """On this thread, because another would finish at no fixed moment."""
        future = self.create_future()
        try:
            future.set_result(func(*args))
        except Exception as error:
            future.set_exception(error)
        return future

    def call_exception_handler(self, context: dict[str, Any]) -> None:
        error = context.get("exception")
        if isinstance(error, Exception):
            print(f"{context['message']}\n{format_error(error)}", file=sys.stderr)

    def is_running(self) -> bool:
        return True

    def close(self) -> None:
        """The session keeps its one loop."""

    def _write_to_self(self) -> None:
        """While there are other threads, `_step` polls."""


LOOP = Loop()


def awaitable(value: Any) -> Any:
    """A sync method has had its effect by the time its result is awaited, so that must not fail."""
    return value if inspect.isawaitable(value) else _result_of(value)


async def _result_of(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value


def _sleep(seconds: float) -> None:
    if not seconds >= 0:
        raise ValueError("sleep length must be non-negative")
    if not LINK.on_own_thread():
        _real_sleep(seconds)
    elif seconds:
        seconds = min(float(seconds), _FOREVER_S)
        due = CLOCK.peek() + seconds
        LINK.ask("sleep", args=[seconds])
        CLOCK.advance(due)


def _forgiving(function: Callable[..., Any], adapt: Callable[[Any], Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def adapted(first: Any, *args: Any, **kwargs: Any) -> Any:
        return function(adapt(first), *args, **kwargs)

    return adapted


def _futures(values: Any) -> list[Any]:
    """Started in the order given, before asyncio puts them in a set."""
    return [asyncio.ensure_future(value) for value in values]


def install() -> None:
    gather = asyncio.gather
    vars(asyncio).update(
        {name: _forgiving(getattr(asyncio, name), awaitable) for name in ("wait_for", "shield")},
        ensure_future=_forgiving(asyncio.ensure_future, awaitable),
        wait=_forgiving(asyncio.wait, _futures),
        as_completed=_forgiving(asyncio.as_completed, _futures),
        gather=functools.wraps(gather)(lambda *values, **options: gather(*map(awaitable, values), **options)),
        run=lambda main, **options: LOOP.run_until_complete(main),
        new_event_loop=lambda: LOOP,
    )
    vars(time)["sleep"] = staticmethod(_sleep)
