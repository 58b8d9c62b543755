"""Runs that go on behind an application's requests. One that waits for a person holds nothing."""

from __future__ import annotations

import asyncio
import contextvars
import json
import logging
import time
from collections.abc import Coroutine, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ferrule.core.bridge import wait
from ferrule.core.errors import Conflict, FerruleError, RunOwned
from ferrule.core.plain import digest
from ferrule.core.records import key_of
from ferrule.core.response import describe
from ferrule.gate.ambient import enclosing_call
from ferrule.gate.inbox import Waiting
from ferrule.gate.options import RunOptions
from ferrule.journal import budgets, calls, runs
from ferrule.journal.blobs import BucketAway
from ferrule.journal.records import RunRecord, new_run_id
from ferrule.runtime.handle import RunHandle
from ferrule.store.database import Database
from ferrule.store.writer import JournalAway, JournalUnwritable

if TYPE_CHECKING:
    from ferrule.runtime.runtime import Runtime

log = logging.getLogger("ferrule")

MAX_RESUMING = 64
MAX_FRUITLESS = 3
SWEEP_S = 5.0


class Background:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._tasks: set[asyncio.Task[Any]] = set()
        self._carried: dict[asyncio.Task[Any], tuple[str, str]] = {}
        """The tenant and id of the run that each task carries out."""
        self.in_cluster = False
        """Temporal then sees to it that runs are resumed."""
        self._closed = False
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
        id = options.id or _new_id(method)
        tenant = options.principal.tenant if options.principal else self._runtime.tenant
        handle = RunHandle(self._runtime, id, tenant, self.carry)
        # A factory that cannot be imported exists only here, so its run has to stay to be carried on.
        options = replace(
            options,
            id=id,
            kind="run",
            factory=reference,
            budget=_budget_from_parent(options, id),
            wait=not reference,
            detached=True,
            on_open=handle.on_open,
        )
        named = args if isinstance(args, Mapping) else {}
        listed = () if isinstance(args, Mapping) else (args,) if isinstance(args, str) else tuple(args)
        handle.follow(self.carry(self._runtime.gate.call(target, listed, dict(named), options), tenant, id))
        if reference:
            self.look_after(reference)
        return handle

    def look_after(self, reference: str) -> None:
        """From now on, resume the runs of this factory as they are decided on."""
        self._factories.add(reference)
        self.watch(everything=False)

    def watch(self, *, everything: bool) -> None:
        if self.in_cluster:
            return
        self._everything |= everything
        if self._watcher is None or self._watcher.done() or self._watcher.get_loop().is_closed():
            self._watcher = self._spawn(self._watch(), contextvars.Context())
        elif everything:
            self._runtime.journal.db.signals.wake()

    def carry(self, work: Coroutine[Any, Any, Any], tenant: str, id: str) -> asyncio.Task[Any]:
        task = self._spawn(work)
        self._carried[task] = tenant, id
        return task

    def attend(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        """For work that its caller waits for. It ends with the runtime, if not before."""
        return self._spawn(work)

    def adopt(self, task: asyncio.Task[Any], tenant: str, id: str) -> None:
        """Its caller has stopped waiting, so it is now a run in the background."""
        self._carried[task] = tenant, id

    async def close(self, grace_s: float) -> None:
        """What is cut short is left due, for whichever process carries on."""
        loop, db = asyncio.get_running_loop(), self._runtime.journal.db
        self._closed = True
        mine = [task for task in self._tasks if task.get_loop() is loop]
        if grace_s > 0 and (running := [task for task in mine if task in self._carried]):
            await asyncio.wait(running, timeout=grace_s)
        cut_short = list(self._carried.values())
        self.abandon()
        if mine:
            await asyncio.wait(mine)
        if cut_short:
            with suppress(JournalUnwritable):
                await db.announce(lambda tx: runs.make_due(tx, self._runtime.gate.project, cut_short))

    def abandon(self) -> None:
        tasks, self._tasks, self._closed = self._tasks, set(), True
        for task in list(tasks):
            with suppress(RuntimeError):  # its loop has closed
                task.get_loop().call_soon_threadsafe(task.cancel)

    def _spawn(
        self, work: Coroutine[Any, Any, Any], context: contextvars.Context | None = None
    ) -> asyncio.Task[Any]:
        if self._closed:
            work.close()
            raise Conflict("this runtime has been closed, so it starts no more runs")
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
        self._carried.pop(task, None)
        if not task.cancelled():
            task.exception()  # it is in the journal, and `result()` raises it

    async def _watch(self) -> None:
        signals = self._runtime.journal.db.signals
        with signals.listening():
            while not self._closed:
                signal, pause = signals.next, SWEEP_S
                try:
                    await self._runtime.journal.sweep()
                    pause = self._resume_due()
                except FerruleError as error:
                    log.warning("waiting runs cannot be checked: %s", error)
                await wait(signal, timeout=pause)

    def _resume_due(self) -> float:
        """Gives how long it is until there may be more."""
        if self._everything:
            self._runtime.settings.refresh()
        only = None if self._everything else sorted(self._factories)
        limit = 2 * MAX_RESUMING + len(self._unable)
        db, project = self._runtime.journal.db, self._runtime.gate.project
        orphans = runs.orphans(db, project, limit) if self._everything else []
        for run in (*orphans, *runs.due(db, project, only, limit)):
            if (left := (run.due_at or 0) - time.time()) > 0:
                return min(left, SWEEP_S)
            if len(self._resuming) >= MAX_RESUMING or self._closed:
                break
            if run.key not in self._resuming and self._unable.get(run.key) != run.due_at:
                if self._gives_up_on(run):
                    continue
                self._resuming.add(run.key)
                self.carry(self._resume(run), run.tenant, run.id)
        return SWEEP_S

    def _gives_up_on(self, run: RunRecord) -> bool:
        """It may be what ends its process, and would then take the service down at every start."""
        if (fruitless := fruitless_resumes(self._runtime.journal.db, run)) < MAX_FRUITLESS:
            return False
        self._unable[run.key] = run.due_at
        log.warning(
            "run %s was resumed %d times and got no further, so it is left alone: it may be what ends "
            "its process. To try again: ferrule resume %s",
            *(run.id, fruitless, run.id),
        )
        return True

    async def _resume(self, run: RunRecord) -> None:
        try:
            await self._runtime.resume(run.id, wait=False, tenant=run.tenant)
        except (Waiting, RunOwned, JournalAway):
            pass
        except Exception as error:
            now = runs.get(self._runtime.journal.db, run.key)
            if now and now.epoch == run.epoch:
                self._unable[run.key] = now.due_at
                log.warning("run %s cannot be resumed here: %s", run.id, describe(error))
        finally:
            self._resuming.discard(run.key)
            self._runtime.journal.db.signals.wake()


def fruitless_resumes(db: Database, run: RunRecord) -> int:
    """Each takes two epochs: one to claim the run, and one to let it go."""
    if run.error and json.loads(run.error).get("type") == key_of(BucketAway):
        return 0  # it is worth trying for as long as the outage lasts
    return (run.epoch - calls.last_epoch(db, run.key)) // 2 if run.status == "interrupted" else 0


def _new_id(method: str) -> str:
    """A call that is entered again finds the runs that it started before."""
    if (call := enclosing_call()) is None:
        return new_run_id()
    kind = f"start:{method}"
    with call.run.lock:
        ordinal = call.ordinals[kind] = call.ordinals.get(kind, 0) + 1
    return digest(f"{call.idempotency_key} {kind} {ordinal}")[:16]


def _budget_from_parent(options: RunOptions, id: str) -> str | None:
    """Taken now, because the run that starts it may be over before its task begins."""
    if (call := enclosing_call()) is None or (shared := call.run.record.budget) is None:
        return None
    return shared if options.max_cost is None else budgets.inside(shared, digest(id))
