"""A callee in this project is a run of its own, which goes on whatever becomes of its caller."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context
from typing import TYPE_CHECKING, Any

from ferrule.core.bridge import Latch, wait
from ferrule.core.errors import RunOwned, Unavailable
from ferrule.gate.inbox import request_for
from ferrule.gate.run import Run
from ferrule.journal import runs
from ferrule.journal.records import FINISHED, RunRecord
from ferrule.journal.views import run_view
from ferrule.runtime.callees.callee import Standing
from ferrule.runtime.delegation.reports import is_going
from ferrule.runtime.waiting import awaited_by

if TYPE_CHECKING:
    from collections.abc import Coroutine

    from ferrule.runtime.runtime import Runtime

Work = Callable[[Callable[[Run], None]], "Coroutine[Any, Any, Any]"]
"""Takes the run's `on_open`."""


async def launch(runtime: Runtime, tenant: str, id: str, work: Work) -> None:
    """Returns once this process has the run. Raises what kept it from opening, such as bad arguments."""
    settled, opened = Latch(), list[Run]()

    def on_open(run: Run) -> None:
        opened.append(run)
        settled.set()

    # In a context of its own it is no part of the caller's run.
    task: asyncio.Task[Any] = Context().run(runtime.background.carry, work(on_open), tenant, id)
    task.add_done_callback(lambda _: settled.set())
    await wait(settled)
    if not opened:
        if task.cancelled():
            raise Unavailable("the agent was not started, as ferrule is shutting down")
        task.result()


async def revive(runtime: Runtime, run: RunRecord) -> None:
    """For a call that is entered again: its callee may have died with it."""
    await runtime.journal.sweep()
    if (now := runs.get(runtime.journal.db, run.key)) and now.status == "interrupted":
        with suppress(RunOwned):
            await launch(
                runtime,
                run.tenant,
                run.id,
                lambda on_open: runtime.resume(run.id, wait=False, tenant=run.tenant, on_open=on_open),
            )


async def standing_of(runtime: Runtime, run: RunRecord, output: Callable[[RunRecord], Any]) -> Standing:
    journal = runtime.journal
    if run.owner and not journal.owners.alive(run.owner):
        await revive(runtime, run)
        return Standing(status="running")
    if run.status == "completed":
        return Standing(status="completed", output=output(run))
    if run.status in FINISHED:
        return Standing(status="failed", why=run_view(journal.values(), run).error or f"it was {run.status}")
    if is_going(run) and run.factory:
        runtime.background.look_after(run.factory)
    if pending := awaited_by(journal, run):
        return Standing(status="waiting", why="; ".join(map(request_for, pending)))
    if is_going(run):
        return Standing(status="running")
    # It has not failed for good, and to call it again would repeat what it has done.
    return Standing(status="waiting", why=f"its run is {run.status} (`ferrule resume {run.id}`)")
