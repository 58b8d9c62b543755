"""An application's view of a run that goes on in the background."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine, Generator
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Self

from ferrule.core.bridge import Latch, block, wait
from ferrule.core.errors import RunOwned, Unavailable
from ferrule.core.response import describe
from ferrule.gate.entry import FOLLOW_S
from ferrule.gate.inbox import Waiting, any_decided, still_pending
from ferrule.journal import runs
from ferrule.journal.records import RunRecord, RunStatus
from ferrule.journal.values import description_of
from ferrule.journal.views import Approval
from ferrule.runtime.waiting import awaited_by

if TYPE_CHECKING:
    from ferrule.runtime.runtime import Runtime

Carry = Callable[[Coroutine[Any, Any, Any], str, str], "asyncio.Task[Any]"]
"""Gives the work on a tenant's run a task of its own."""


class RunHandle:
    """Everything is read from the journal, so it is true whichever process carries the run out."""

    def __init__(self, runtime: Runtime, id: str, tenant: str, carry: Carry) -> None:
        self.id = self.run_id = id
        self._began = False
        self._opened = Latch()
        """Is set once the run is recorded, or is known never to be."""
        self._runtime, self._tenant, self._carry = runtime, tenant, carry
        self._task: asyncio.Task[Any] | None = None

    def follow(self, task: asyncio.Task[Any]) -> None:
        self._task = task
        task.add_done_callback(lambda _: self._opened.set())

    def on_open(self, run: object) -> None:
        self._began = True
        self._opened.set()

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
        return awaited_by(self._runtime.journal, record) if (record := self._record()) else []

    async def result(self, *, wait: bool = True) -> Any:
        """Waits for the run's end, resuming it if need be. With `wait=False` it raises `Waiting` instead.

        Cancelling this, as a timeout or a client that hangs up does, leaves the run going.
        """
        task = self._task if self._task and not self._task.cancelled() else None
        if task and task.done() and self._has_moved_on(task):
            task = None
        # Only a run whose caller waits is asked about at the terminal. Otherwise no task need stay with it.
        in_place = wait and self._runtime.gate.ask is not None
        while True:
            try:
                with suppress(RunOwned):
                    return await self._outcome_of(task or self._resume(in_place), wait)
                if not wait and (waiting := self.approvals):
                    raise Waiting(self.id, waiting)
                await asyncio.sleep(FOLLOW_S)
            except Waiting as waiting_for:
                gate, ids = self._runtime.gate, [each.id for each in waiting_for.approvals]
                if not in_place and len(pending := still_pending(gate, ids)) == len(ids):
                    if not wait:
                        raise
                    await any_decided(gate, pending)
            task = None

    def _has_moved_on(self, task: asyncio.Task[Any]) -> bool:
        """Whether the run has been resumed since this handle's own attempt was stopped."""
        error = task.exception()
        return error is not None and self._began and not self._ran(error)

    def _resume(self, in_place: bool) -> asyncio.Task[Any]:
        record = self._record()
        if record and record.factory is None and self._runtime.journal.owners.alive(record.owner):
            raise RunOwned(f"run {self.id} is being carried out by its own script")
        resuming = self._runtime.resume(self.id, wait=in_place, tenant=self._tenant)
        return self._carry(resuming, self._tenant, self.id)

    async def _outcome_of(self, task: asyncio.Task[Any], patient: bool) -> Any:
        done = Latch()
        task.add_done_callback(wake := lambda _: done.set())
        try:
            while not task.done():
                await wait(done, timeout=None if patient else FOLLOW_S)
                if not (patient or task.done()) and self.status == "waiting" and (waiting := self.approvals):
                    raise Waiting(self.id, waiting)
        finally:
            task.remove_done_callback(wake)
        if task.cancelled():
            raise self._closed_under_it()
        return task.result()

    async def _started(self) -> Self:
        if (task := self._task) is not None:
            await wait(self._opened)
            if task.cancelled():
                raise self._closed_under_it()
            refusal = task.exception() if task.done() and not task.cancelled() else None
            if refusal and not (self._began or isinstance(refusal, RunOwned | Waiting) or self._ran(refusal)):
                raise refusal
        return self

    def _closed_under_it(self) -> Unavailable:
        return Unavailable(f"run {self.id} was interrupted, as its runtime was closed; it can be resumed")

    def _ran(self, error: BaseException) -> bool:
        """Whether the error is the run's own outcome, and not a refusal to start it."""
        record = self._record()
        return (
            record is not None
            and record.error is not None
            and description_of(record.error) == describe(error)
        )

    def _record(self) -> RunRecord | None:
        return runs.named(self._runtime.journal.db, self._tenant, self._runtime.gate.project, self.id)

    def __repr__(self) -> str:
        return f"<RunHandle {self.id}>"
