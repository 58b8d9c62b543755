"""The one activity: carry a run on from the journal until it ends, waits or is taken away."""

from __future__ import annotations

import asyncio
import logging
import time
from contextlib import suppress

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from ferrule.cluster.workflow import HEARTBEAT_TIMEOUT_S, STRETCH, Next
from ferrule.core.errors import RunOwned, Unavailable
from ferrule.core.response import describe
from ferrule.core.tracing import continue_trace
from ferrule.gate.ambient import GATE
from ferrule.gate.inbox import Waiting
from ferrule.gate.options import Limits
from ferrule.gate.run import Run
from ferrule.journal import handovers, runs
from ferrule.journal.records import FINISHED, RunRecord
from ferrule.runtime.background import fruitless_resumes
from ferrule.runtime.runtime import Runtime
from ferrule.store.writer import JournalAway, JournalUnwritable

log = logging.getLogger("ferrule")

BEAT_S = HEARTBEAT_TIMEOUT_S / 5
MAX_FRUITLESS = 5
"""More than on one machine, since a run that ends its worker takes its neighbours along."""
MAX_ATTEMPTS = 8
"""In a rolling update, another worker may have the code that this one lacks."""
MAX_TIMER_S = 365 * 86_400.0
"""A longer wait is made of several. A timer that is too long for Temporal fails its workflow for ever."""


class Stretches:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._journal = runtime, runtime.journal
        self._open: dict[asyncio.Task[Next], Run | None] = {}
        self._grace_s: float | None = None

    @activity.defn(name=STRETCH)
    async def stretch(self, key: int) -> Next:
        """Temporal giving up on it does not stop the run: only the journal says who owns that."""
        looking = self._patiently(key, activity.info().attempt)
        work: asyncio.Task[Next] = self._runtime.background.attend(looking)
        self._open[work] = None
        try:
            while not work.done():
                with suppress(asyncio.CancelledError):
                    await asyncio.wait([work], timeout=BEAT_S)
                activity.heartbeat()
        finally:
            del self._open[work]
        if work.cancelled():
            return Next(owned=True)
        if (error := work.exception()) is None:
            return work.result()
        log.warning("the run with the key %d will be tried again: %s", key, describe(error))
        # Temporal would keep the error's own text.
        raise ApplicationError("see the worker's log", category=ApplicationErrorCategory.BENIGN)

    def pass_on(self, grace_s: float) -> None:
        """Runs start no more calls, and are due again once their effects in flight have ended."""
        self._grace_s = grace_s
        for run in filter(None, self._open.values()):
            self._pass_on(run, grace_s)

    async def _patiently(self, key: int, attempt: int) -> Next:
        """While the database is away it keeps its slot, or the whole queue would be tried over and over."""
        while self._grace_s is None:
            with suppress(JournalAway):
                return await self._look_at(key, attempt)
            await asyncio.sleep(BEAT_S)
        return Next(in_s=0)

    async def _look_at(self, key: int, attempt: int) -> Next:
        GATE.set(self._runtime.gate)
        run = runs.get(self._journal.db, key)
        if run and run.owner and not self._journal.owners.alive(run.owner):
            await self._journal.sweep()
            run = runs.get(self._journal.db, key)
        if run is None or run.project != self._runtime.gate.project:
            return Next()
        if (self._next(run).in_s == 0 or self._is_stranded(run)) and self._grace_s is None:
            await self._carry_on(run, attempt)
            run = runs.get(self._journal.db, key)
        return self._next(run)

    def _next(self, run: RunRecord | None) -> Next:
        if run is None or run.status in FINISHED:
            return Next()
        if run.owner:
            return Next(owned=True)
        if run.due_at is None or run.status in ("capped", "diverged"):
            return Next()
        return Next(in_s=min(max(run.due_at - time.time(), 0), MAX_TIMER_S))

    def _is_stranded(self, run: RunRecord) -> bool:
        return (run.nonce, run.epoch) in self._journal.stranded

    async def _carry_on(self, run: RunRecord, attempt: int) -> None:
        db, task = self._journal.db, asyncio.current_task()
        if (fruitless := fruitless_resumes(db, run)) >= MAX_FRUITLESS:
            why = f"was resumed {fruitless} times and got no further: it may be what ends its worker"
            return await self._set_aside(run, why)
        terms = handovers.terms_of(db, run.key)
        continue_trace(terms.get("trace", {}))
        self._runtime.settings.refresh()
        limits = Limits(**terms["limits"]) if terms.get("limits") else None

        def opened(mine: Run) -> None:
            assert task is not None
            self._open[task] = mine
            if self._grace_s is not None:
                self._pass_on(mine, self._grace_s)

        try:
            await self._runtime.resume(
                run.id, wait=False, tenant=run.tenant, placed=True, limits=limits, on_open=opened
            )
        except (Waiting, RunOwned):
            pass
        except Exception as error:
            now = runs.get(db, run.key)
            if now and now.epoch == run.epoch:  # otherwise it is the run's own outcome, and is recorded
                if attempt < MAX_ATTEMPTS or isinstance(error, JournalUnwritable):
                    raise
                await self._set_aside(run, f"cannot be carried out by the workers: {describe(error)}")

    async def _set_aside(self, run: RunRecord, why: str) -> None:
        error = Unavailable(f"run {run.id} {why}. To try again: ferrule resume {run.id}")
        log.warning("%s", error)
        await self._journal.interrupt(run.key, self._journal.values().write_error(error), epoch=run.epoch)

    @staticmethod
    def _pass_on(run: Run, grace_s: float) -> None:
        if run.halt:
            return run.stop(run.halt.status, run.halt.error, grace_s)
        run.goes_on_at.append(time.time())
        run.stop("waiting", grace_s=grace_s)
