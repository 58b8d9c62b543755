"""Runs that go on behind an application's requests. One that waits for a person holds nothing."""

from __future__ import annotations

import asyncio
import contextvars
import logging
import os
import time
from collections.abc import Coroutine, Generator, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

from ferrule.core.bridge import Latch, block, wait
from ferrule.core.errors import Conflict, FerruleError, InvalidCall, RunOwned
from ferrule.core.response import describe
from ferrule.gate.entry import FOLLOW_S
from ferrule.gate.inbox import Waiting
from ferrule.gate.options import RunOptions
from ferrule.journal import approvals, runs
from ferrule.journal.records import RunRecord, RunStatus
from ferrule.journal.views import Approval, approval_view

if TYPE_CHECKING:
    from ferrule.runtime.runtime import Runtime

log = logging.getLogger("ferrule")

MAX_RESUMING = 64
SWEEP_S = 5.0


class RunHandle:
    """Everything is read from the journal, so it is true whichever process carries the run out."""

    def __init__(self, runtime: Runtime, id: str, tenant: str) -> None:
        self.id = self.run_id = id
        self._runtime, self._tenant = runtime, tenant
        self._opened = Latch()
        self._task: asyncio.Task[Any] | None = None

    def __await__(self) -> Generator[Any, None, Self]:
        """Raises if the run could not be started, as with arguments that do not fit."""
        return self._started().__await__()

    @property
    def status(self) -> RunStatus:
        record = self._record()
        if record is None:
            return "failed" if self._task and self._task.done() else "running"
        if record.owner and not self._runtime.journal.owners.alive(record.owner):
            block(self._runtime.journal.sweep())
            record = self._record() or record
        return record.status

    @property
    def approvals(self) -> list[Approval]:
        """What it waits for."""
        record, journal = self._record(), self._runtime.journal
        found = approvals.of_run(journal.db, record.key) if record else []
        return [approval_view(journal.values(), a, record) for a in found if record and a.status == "pending"]

    async def result(self, *, wait: bool = True) -> Any:
        """Waits for the run's end, resuming it if need be. With `wait=False` it raises `Waiting` instead."""
        if (task := self._task) is not None:
            while not wait and not task.done():
                await asyncio.wait([task], timeout=FOLLOW_S)
                if not task.done() and self.status == "waiting" and (waiting := self.approvals):
                    raise Waiting(self.id, waiting)
            with suppress(Waiting, RunOwned):
                return await asyncio.shield(task)
        while True:
            try:
                return await self._runtime.resume(self.id, wait=wait, tenant=self._tenant)
            except RunOwned:
                if not wait and (waiting := self.approvals):
                    raise Waiting(self.id, waiting) from None
                await asyncio.sleep(FOLLOW_S)

    async def _started(self) -> Self:
        if (task := self._task) is not None:
            await wait(self._opened)
            refusal = task.exception() if task.done() and not task.cancelled() else None
            if refusal and not isinstance(refusal, RunOwned | Waiting) and not self._ran(refusal):
                raise refusal
        return self

    def _ran(self, error: BaseException) -> bool:
        record = self._record()
        return (
            record is not None and record.error is not None and not isinstance(error, Conflict | InvalidCall)
        )

    def _record(self) -> RunRecord | None:
        return runs.named(self._runtime.journal.db, self._tenant, self._runtime.gate.project, self.id)

    def __repr__(self) -> str:
        return f"<RunHandle {self.id}>"


class Background:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._tasks: set[asyncio.Task[Any]] = set()
        self._watcher: asyncio.Task[None] | None = None
        self._factories: set[str] = set()
        self._everything = False
        self._resuming: set[int] = set()
        self._unable: dict[int, float | None] = {}
        """Runs that could not be resumed here, which are not tried again until something more is decided."""

    def start(
        self, factory: Any, method: str, args: Mapping[str, Any] | Iterable[Any], options: RunOptions
    ) -> RunHandle:
        target, reference = self._runtime.target(factory, method)
        id = options.id or f"{int(time.time()):08x}{os.urandom(4).hex()}"
        handle = RunHandle(self._runtime, id, options.principal.tenant if options.principal else "")
        # A factory that cannot be imported exists only here, so its run has to stay to be carried on.
        options = replace(
            options,
            id=id,
            kind="run",
            factory=reference,
            wait=not reference,
            on_open=lambda _: handle._opened.set(),
        )
        named = args if isinstance(args, Mapping) else {}
        listed = () if isinstance(args, Mapping) else (args,) if isinstance(args, str) else tuple(args)
        handle._task = self._spawn(self._runtime.gate.call(target, listed, dict(named), options))
        handle._task.add_done_callback(lambda _: handle._opened.set())
        if reference:
            self._factories.add(reference)
            self.watch(everything=False)
        return handle

    def watch(self, *, everything: bool) -> None:
        self._everything |= everything
        if self._watcher is None or self._watcher.done() or self._watcher.get_loop().is_closed():
            self._watcher = self._spawn(self._watch(), contextvars.Context())
        elif everything:
            self._runtime.journal.db.signals.wake()

    async def close(self) -> None:
        loop = asyncio.get_running_loop()
        mine = [task for task in self._tasks if task.get_loop() is loop]
        self.abandon()
        if mine:
            await asyncio.wait(mine)

    def abandon(self) -> None:
        tasks, self._tasks = self._tasks, set()
        for task in list(tasks):
            with suppress(RuntimeError):  # its loop has closed
                task.get_loop().call_soon_threadsafe(task.cancel)

    def _spawn(
        self, work: Coroutine[Any, Any, Any], context: contextvars.Context | None = None
    ) -> asyncio.Task[Any]:
        try:
            task = asyncio.get_running_loop().create_task(work, context=context)
        except RuntimeError:
            work.close()
            raise Conflict("a background run needs a running event loop; start it from async code") from None
        self._tasks.add(task)
        task.add_done_callback(self._forget)
        return task

    def _forget(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled():
            task.exception()  # it is in the journal, and `result()` raises it

    async def _watch(self) -> None:
        signals = self._runtime.journal.db.signals
        with signals.listening():
            while True:
                signal, pause = signals.next, SWEEP_S
                try:
                    await self._runtime.journal.sweep()
                    pause = self._resume_due()
                except FerruleError as error:
                    log.warning("waiting runs cannot be checked: %s", error)
                await wait(signal, timeout=pause)

    def _resume_due(self) -> float:
        """Gives how long it is until there may be more."""
        only = None if self._everything else sorted(self._factories)
        limit = 2 * MAX_RESUMING + len(self._unable)
        for run in runs.due(self._runtime.journal.db, self._runtime.gate.project, only, limit):
            if (left := (run.due_at or 0) - time.time()) > 0:
                return min(left, SWEEP_S)
            if len(self._resuming) >= MAX_RESUMING:
                break
            if run.key not in self._resuming and self._unable.get(run.key) != run.due_at:
                self._resuming.add(run.key)
                self._spawn(self._resume(run))
        return SWEEP_S

    async def _resume(self, run: RunRecord) -> None:
        try:
            await self._runtime.resume(run.id, wait=False, tenant=run.tenant)
        except (Waiting, RunOwned):
            pass
        except Exception as error:
            now = runs.get(self._runtime.journal.db, run.key)
            if now and now.epoch == run.epoch:
                self._unable[run.key] = now.due_at
                log.warning("run %s cannot be resumed here: %s", run.id, describe(error))
        finally:
            self._resuming.discard(run.key)
            self._runtime.journal.db.signals.wake()
