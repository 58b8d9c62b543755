"""The requests of one cell, its clock, and the time that it may take."""

from __future__ import annotations

import asyncio
import contextvars
from collections.abc import Callable

from ferrule.sandbox.budget import Budget
from ferrule.sandbox.contract import Answer, Host, Request, SandboxSpec
from ferrule.sandbox.wire import MAX_OUTSTANDING

_TICK_S = 1e-6


class Stopped(BaseException):
    """The cell goes no further."""


class Requests:
    def __init__(self, host: Host, spec: SandboxSpec, now: float, kill: Callable[[], None]) -> None:
        self.now = now
        self.reason = ""
        """Why the cell was stopped."""
        self.failure: BaseException | None = None
        """What `Host.answer` raised."""
        self.answers: dict[int, Answer] = {}
        """Those that the code has yet to read, in the order in which they came."""
        self._host, self._kill, self._host_now = host, kill, now
        self._context = contextvars.copy_context()
        self._running: dict[int, tuple[asyncio.Task[None], bool]] = {}
        self._moved = asyncio.Event()
        self._waiting = False
        self._unstarted = self._calls = 0
        timed_out = f"TimeoutError: the cell timed out after its limit of {spec.timeout_s:g} s."
        self._budget = Budget(spec.timeout_s, lambda: self.stop(timed_out))
        self._budget.count(True)

    @property
    def computing(self) -> bool:
        return self._unstarted > 0 or not self._waiting or self._moved.is_set()

    def read_clock(self) -> float:
        self.now += _TICK_S
        return self.now

    def start(self, number: int, request: Request) -> None:
        self.check()
        if len(self._running) >= MAX_OUTSTANDING:
            raise RuntimeError(f"at most {MAX_OUTSTANDING:,} calls and timers can wait at once; use batches")
        # Not `create_task`: an application's eager task factory would start it before it is counted.
        task = asyncio.Task(self._answer(number, request), context=self._context.copy())
        self._running[number] = task, request.action == "sleep"
        self._calls += request.action != "sleep"
        self._unstarted += 1

    async def take(self, wanted: Callable[[int], bool]) -> tuple[int, Answer]:
        """The earliest of the wanted answers. Others keep their order."""
        self.check()
        while (number := next(filter(wanted, self.answers), None)) is None:
            self._budget.count(not self._calls)
            await self._wait()
            self.check()
        self._budget.count(True)
        answer = self.answers.pop(number)
        self.now = max(self.now, answer.now or 0)
        return number, answer

    def check(self) -> None:
        if self.reason:
            raise Stopped

    def stop(self, reason: str) -> None:
        self.reason = self.reason or reason
        self._kill()
        self._moved.set()

    def cancel(self, *, calls: bool) -> None:
        self._budget.close()
        for task, sleep in self._running.values():
            if sleep or calls:
                # Not at once: the host sees every request.
                task.get_loop().call_soon(task.cancel)

    async def finish(self) -> None:
        self.cancel(calls=False)
        while any(not task.done() for task, _ in self._running.values()):
            await self._wait()

    async def _wait(self) -> None:
        self._moved.clear()
        self._waiting = True
        try:
            await self._moved.wait()
        finally:
            self._waiting = False

    async def _answer(self, number: int, request: Request) -> None:
        self._unstarted -= 1
        task, sleep = self._running[number]
        try:
            answer = self.answers[number] = await self._host.answer(request)
            if answer.now is not None:
                if sleep:
                    # A replayed sleep is answered at once, and must use up the limit as it first did.
                    self._budget.charge_at_least(min(request.args[0], answer.now - self._host_now))
                self._host_now = answer.now
        except BaseException as error:
            if not (isinstance(error, asyncio.CancelledError) and task.cancelling()):
                self.failure = self.failure or error
                self.stop("The host failed.")
            elif not sleep:
                self.stop("The sandbox was closed.")
        finally:
            del self._running[number]
            self._calls -= not sleep
            self._moved.set()
