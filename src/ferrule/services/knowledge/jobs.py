"""A job is a run of its own, which goes on behind the call that started it. Its state is the run's."""

from __future__ import annotations

import asyncio
import logging
import threading
import weakref
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from ferrule.catalog.python import function_operation
from ferrule.core.bridge import Latch, block, blocking, wait
from ferrule.core.errors import Conflict, NotFound, RunOwned, Unavailable
from ferrule.core.loop import background, on_loop, spawn
from ferrule.core.operation import Effect
from ferrule.core.principal import Principal
from ferrule.gate.ambient import GATE, current_call
from ferrule.gate.options import RunOptions
from ferrule.journal import calls, runs
from ferrule.journal.records import RunRecord
from ferrule.journal.values import description_of
from ferrule.services.knowledge import progress
from ferrule.services.knowledge.settings import KnowledgeSettings

if TYPE_CHECKING:
    from ferrule.gate.gate import Gate

log = logging.getLogger("ferrule")

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Awaitable[Any]])
Status = Literal["pending", "running", "completed", "failed", "dead_letter", "cancelled"]

PREFIX = "knowledge.job."
MAX_QUEUED = 20_000
MAX_ATTEMPTS = 4
"""A job that was cut off so often may be what ends its process."""
_ORPHANS = 1000


def job(function: F) -> F:
    """Marks a module's function as a job. Policy judged the call that started it, so it is not asked again.

    It is in no catalog, so nobody else can call it. After a crash it is entered again from the top.
    """
    operation = function_operation(function, PREFIX + function.__name__)
    marked: Any = function
    marked.__ferrule_operation__ = replace(operation, effect=Effect.FLOW, skips_rules=True)
    return function


@dataclass(frozen=True, slots=True)
class State:
    status: Status
    error: str | None = None
    result: Any = None
    progress: float = 0


class Jobs:
    """One runtime's. They are carried out on the background loop, so they outlast their caller's."""

    def __init__(self, gate: Gate, settings: KnowledgeSettings) -> None:
        self._gate, self._settings = gate, settings
        self._tasks: dict[tuple[str, str], asyncio.Task[None]] = {}
        self._queued: set[tuple[str, str]] = set()
        self._turns = asyncio.Semaphore(settings.concurrency)
        self._references: dict[Any, tuple[Any, str | None]] = {}
        self._closed = False

    async def start(
        self, function: Any, arguments: Mapping[str, Any], id: str, caller: Principal, *, queued: bool = False
    ) -> None:
        """Returns once the job is recorded. The same `id` never starts a second one.

        A `queued` job works `in_turn`, and is pending from the moment it is recorded until then.
        """
        if len(self._tasks) >= MAX_QUEUED:
            raise Unavailable(f"{MAX_QUEUED:,} jobs are queued, which is the limit; try again later")
        if function not in self._references:
            self._references[function] = self._gate.runtime.target(function, None)
        operation, reference = self._references[function]
        settled, refusal = Latch(), list[Exception]()
        options = RunOptions(
            id=id,
            principal=replace(caller, scopes=caller.scopes - {"admin"} | {"tools"}, person=""),
            kind="run",
            factory=reference,
            detached=True,
            on_open=lambda _: settled.set(),
        )

        async def work() -> None:
            if queued:
                self._queued.add((caller.tenant, id))
            try:
                await self._gate.call(operation, (), arguments, options)
            except Exception as error:
                refusal.append(error)
            finally:
                self._queued.discard((caller.tenant, id))
                settled.set()

        if await on_loop(partial(self._carry, caller.tenant, id, work)):
            await wait(settled)
            if self._record(caller.tenant, id) is None:
                raise refusal[0] if refusal else Unavailable("the job was not started, as ferrule is ending")
        else:
            while self._record(caller.tenant, id) is None and (caller.tenant, id) in self._tasks:
                await wait(timeout=0.01)

    async def state(self, tenant: str, id: str) -> State:
        """Asking after a job whose process has ended carries it on here."""
        journal = self._gate.journal
        run = self._record(tenant, id)
        if run and run.owner and not journal.owners.alive(run.owner):
            await journal.sweep()
            run = self._record(tenant, id)
        if run is None:
            raise NotFound(f"there is no job {id[:60]}")
        if run.status == "completed":
            return State("completed", result=journal.values().read_result(run.result), progress=1)
        if run.status in ("failed", "cancelled"):
            return State("failed" if run.status == "failed" else "cancelled", description_of(run.error))
        if run.status == "running":
            status: Status = "pending" if (tenant, id) in self._queued or not run.owner else "running"
            return State(status, progress=round(progress.of(journal.db, tenant, id), 3))
        again = f"to try again: ferrule resume {id}"
        if run.status != "interrupted":
            return State("dead_letter", f"{description_of(run.error) or f'it is {run.status}'}; {again}")
        if self._is_hopeless(run):
            return State("dead_letter", f"it was cut off {MAX_ATTEMPTS} times; {again}")
        await self._adopt(run)
        return State("pending")

    async def adopt_orphans(self, tenant: str) -> list[str]:
        """Carry on the project's jobs that were left by a process which ended."""
        await self._gate.journal.sweep()
        left = runs.orphans(self._gate.journal.db, self._gate.project, MAX_QUEUED + _ORPHANS)
        ours = (run for run in left if run.tenant == tenant and run.name.startswith(PREFIX))
        hopeful = sorted((run for run in ours if not self._is_hopeless(run)), key=lambda run: run.key)
        for run in hopeful:
            await self._adopt(run)
        return [run.id for run in hopeful]

    async def in_turn(self, tenant: str, id: str, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """For a job's own code, on whichever loop resumed it: only so many work at once."""

        async def bounded() -> T:
            async with self._turn((tenant, id)):
                return await work()

        here = not blocking() and asyncio.get_running_loop() is background()
        return await (bounded() if here else on_loop(bounded))

    def finish_before_exit(self) -> None:
        """Thread pools refuse work by the time `atexit` closes a script's runtime. This hook is earlier.

        Python has no public one. Were it to go, ingesting would still finish, on the loop's own thread.
        """
        import concurrent.futures.thread  # noqa: F401  (hooks run in reverse, so its own must come first)

        finish = weakref.WeakMethod(self._at_exit)
        with suppress(AttributeError, RuntimeError):
            threading._register_atexit(lambda: (alive := finish()) and alive())  # type: ignore[attr-defined]

    async def close(self, grace_s: float | None = None) -> None:
        """On the background loop. What is not done in time is left for another process."""
        self._closed = True
        if self._tasks:
            patience = self._settings.finish_s if grace_s is None else grace_s
            await asyncio.wait(self._tasks.values(), timeout=patience)
        if not (left := dict(self._tasks)):
            return
        for task in left.values():
            task.cancel()
        await asyncio.wait(left.values())
        await self._gate.journal.db.announce(lambda tx: runs.make_due(tx, self._gate.project, list(left)))
        log.warning(
            "%d knowledge job(s) are not done. `ferrule knowledge resume` or `ferrule serve` carries them on",
            len(left),
        )

    def _at_exit(self) -> None:
        if self._tasks and not self._gate.journal.db.inherited:
            block(on_loop(self.close))

    @asynccontextmanager
    async def _turn(self, key: tuple[str, str]) -> AsyncIterator[None]:
        turn = current_call().run.queued = Latch()
        self._queued.add(key)
        try:
            async with self._turns:
                self._queued.discard(key)
                turn.set()
                yield
        finally:
            self._queued.discard(key)

    async def _adopt(self, run: RunRecord) -> None:
        async def work() -> None:
            with suppress(RunOwned):
                await self._gate.runtime.resume(run.id, wait=False, tenant=run.tenant, detached=True)

        if not self._closed:
            await on_loop(partial(self._carry, run.tenant, run.id, work))

    async def _carry(self, tenant: str, id: str, work: Callable[[], Awaitable[None]]) -> bool:
        """False if it is under way here already."""

        async def carried() -> None:
            GATE.set(self._gate)
            await work()

        if self._closed:
            raise Conflict("this runtime is closing, so it starts no more jobs")
        if (tenant, id) in self._tasks:
            return False
        task = self._tasks[tenant, id] = spawn(carried())
        task.add_done_callback(lambda _: self._tasks.pop((tenant, id)))
        return True

    def _is_hopeless(self, run: RunRecord) -> bool:
        """An attempt takes two epochs: one to claim the run, and one to let it go."""
        return (run.epoch - calls.last_epoch(self._gate.journal.db, run.key)) // 2 >= MAX_ATTEMPTS - 1

    def _record(self, tenant: str, id: str) -> RunRecord | None:
        run = runs.named(self._gate.journal.db, tenant, self._gate.project, id)
        return run if run and run.name.startswith(PREFIX) else None
