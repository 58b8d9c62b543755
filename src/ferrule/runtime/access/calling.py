"""A call from outside, whose caller waits only so long for a person and may hang up."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ferrule.core.bridge import Latch, outlast, wait
from ferrule.core.errors import Unavailable
from ferrule.gate.delivery import awaited_delivery
from ferrule.gate.entry import Target
from ferrule.gate.inbox import Waiting, any_decided, still_pending
from ferrule.gate.options import RunOptions
from ferrule.gate.run import Run
from ferrule.journal import runs
from ferrule.journal.views import approval_view

if TYPE_CHECKING:
    from ferrule.runtime.runtime import Runtime

LOOK_S = 0.25

OnWait = Callable[[Waiting], None]


class OutsideCall:
    """The run has a task of its own, so that it can go on when its caller has gone."""

    def __init__(
        self, runtime: Runtime, patience_s: float, on_wait: OnWait | None, detach: bool | Callable[[], bool]
    ) -> None:
        self._runtime, self._on_wait, self._detach = runtime, on_wait, detach
        self._patience_s = patience_s
        self._deadline: float | None = None
        self._told: list[str] = []
        self._run: Run | None = None
        self._gone = False

    async def result(self, target: Target, args: Mapping[str, Any], options: RunOptions) -> Any:
        gate = self._runtime.gate
        options = replace(
            options,
            follow=True,
            on_open=self._opened,
            attended=lambda: not self._gone,
            delivery=awaited_delivery(),
        )
        while True:
            try:
                return await self._attempt(target, args, options)
            except Waiting as waiting:
                own = self._run.record.id if self._run else options.id or waiting.run_id
                if self._gone or waiting.run_id != own:  # the tool may have passed on another run's
                    raise
                asked = [each.id for each in waiting.approvals]
                if len(pending := still_pending(gate, asked)) == len(asked):
                    if (left := self._time_left(waiting)) <= 0:
                        raise
                    try:
                        await asyncio.wait_for(any_decided(gate, pending), left)
                    except TimeoutError:
                        raise waiting from None
                options = replace(options, id=waiting.run_id)

    async def _attempt(self, target: Target, args: Mapping[str, Any], options: RunOptions) -> Any:
        done, self._run = Latch(), None
        task = self._runtime.background.attend(self._runtime.gate.call(target, (), args, options))
        task.add_done_callback(lambda _: done.set())
        try:
            while not await wait(done, timeout=LOOK_S):
                if (waiting := self._waits_in_place()) and self._time_left(waiting) <= 0:
                    await self._leave(task)
                    raise waiting
        except asyncio.CancelledError:
            if self._detach() if callable(self._detach) else self._detach:
                await self._leave(task)
            else:
                self._gone = True
                task.cancel()
                await outlast(done)
                if (run := self._run) and run.handover:
                    await run.handover.interrupt()
            raise
        if task.cancelled():
            raise Unavailable("the call was interrupted, as ferrule is shutting down; repeat it")
        return task.result()

    def _opened(self, run: Run) -> None:
        self._run = run

    def _waits_in_place(self) -> Waiting | None:
        """A run that asks from under a `once` call, or while another call is at work, is not released."""
        if (run := self._run) and (pending := still_pending(run.gate, list(run.awaited))):
            return Waiting(run.record.id, [approval_view(run.values, each, run.record) for each in pending])
        return None

    def _time_left(self, waiting: Waiting) -> float:
        if any(each.kind == "unknown" for each in waiting.approvals):
            return 0
        self._deadline = self._deadline or time.monotonic() + self._patience_s
        left, asked = self._deadline - time.monotonic(), [each.id for each in waiting.approvals]
        if left > 0 and self._on_wait and asked != self._told:
            self._told = asked
            self._on_wait(waiting)
        return left

    async def _leave(self, task: asyncio.Task[Any]) -> None:
        """The run goes on, and is kept for the same call to join."""
        self._gone = True
        if (run := self._run) and run.handover:
            await run.handover.leave()
        elif run and not task.done():
            self._runtime.background.adopt(task, run.record.tenant, run.record.id)
            with suppress(Unavailable):
                await self._runtime.journal.db.write(lambda tx: runs.leave_unattended(tx, run.record))
