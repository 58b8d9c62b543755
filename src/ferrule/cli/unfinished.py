"""`resume --all`: every run goes as far as it can before any of them is waited for."""

from __future__ import annotations

import asyncio

from ferrule.cli import exits, output, steps
from ferrule.cli.attempt import Attempt
from ferrule.core.errors import RunOwned
from ferrule.gate.inbox import any_decided, still_pending
from ferrule.journal import runs
from ferrule.journal.records import FINISHED, RUN_STATUSES
from ferrule.runtime.runtime import Runtime
from ferrule.runtime.terminal import at_terminal

AT_ONCE = 8
MAX_RUNS = 100_000


async def resume_all(runtime: Runtime, *, wait: bool) -> int:
    attempts: dict[str, Attempt] = {}
    slots = asyncio.Semaphore(AT_ONCE)

    async def resume(id: str, *, ask: bool = False) -> None:
        async with slots:
            attempt = attempts[id] = Attempt(id, quiet=True)
            try:
                await runtime.resume(id, wait=ask, **attempt.hooks)
            except Exception as error:
                attempt.error = error
            attempt.look(runtime)
            output.note([f"run {id} ", steps.status(attempt.document()["status"])])
            attempt.explain()

    await asyncio.gather(*map(resume, await _resumable(runtime)))
    while wait and (waiting := [a for a in attempts.values() if a.status == exits.WAITING and a.approvals]):
        ids = [approval.id for attempt in waiting for approval in attempt.approvals]
        if at_terminal() and (askable := [a for a in waiting if a.approvals[0].kind == "approval"]):
            await resume(str(askable[0].id), ask=True)
            continue
        if len(pending := still_pending(runtime.gate, ids)) == len(ids):
            await any_decided(runtime.gate, pending)
        left = {request.id for request in still_pending(runtime.gate, ids)}
        decided = [a for a in waiting if any(approval.id not in left for approval in a.approvals)]
        await asyncio.gather(*(resume(str(attempt.id)) for attempt in decided))

    statuses = {a.status for a in attempts.values() if not isinstance(a.error, RunOwned)} - {exits.DONE}
    finished = sum(attempt.error is None for attempt in attempts.values())
    told = f"{finished:,} of {len(attempts):,} completed." if attempts else "There is nothing to resume."
    output.result([attempt.document() for attempt in attempts.values()], [told])
    return exits.FAILED if statuses - {exits.WAITING} else exits.WAITING if statuses else exits.DONE


async def _resumable(runtime: Runtime) -> list[str]:
    """Oldest first."""
    await runtime.journal.sweep()
    db, project = runtime.journal.db, runtime.gate.project
    found = [
        run
        for status in RUN_STATUSES
        if status not in FINISHED
        for run in runs.listing(db, runtime.tenant, project, status=status, limit=MAX_RUNS)
        if run.owner is None
    ]
    for run in found:
        if run.factory is None:
            output.note(f"run {run.id} is left as it is: only the script that started it can resume it")
    return [run.id for run in sorted(found, key=lambda run: run.key) if run.factory]
