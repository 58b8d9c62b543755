"""A run's steps as they happen, read from the journal, so that any process can follow any run."""

from __future__ import annotations

import re
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Literal

from ferrule.core.bridge import wait
from ferrule.core.errors import InvalidCall, NotFound
from ferrule.journal import calls, runs
from ferrule.journal.journal import Journal
from ferrule.journal.records import RunRecord
from ferrule.journal.views import Approval, CallInfo, RunInfo, call_view, run_view
from ferrule.runtime.waiting import awaited_by

POLL_S = 0.05
PAGE = 500


@dataclass(frozen=True, slots=True, kw_only=True)
class RunEvent:
    id: int
    """Given as `after`, it leaves out the steps so far. Only a step moves it on."""
    type: Literal["step", "waiting", "end"]
    call: CallInfo | None = None
    """Of a `step`: the model turn, cell or call that has finished."""
    approvals: tuple[Approval, ...] = ()
    """Of `waiting`."""
    run: RunInfo | None = None
    """Of the `end`, which is also when a run has been interrupted, capped or has diverged."""


def position(after: int | str | None) -> int:
    if not re.fullmatch(r"[0-9]{1,18}", text := str(after or 0).strip()):
        raise InvalidCall(f"the id of the last event must be a whole number, got {text[:40]!r}")
    return int(text)


async def follow(
    journal: Journal, run: RunRecord, after: int, *, live: bool = True
) -> AsyncIterator[RunEvent]:
    """Unless `live`, only the steps so far."""
    db, told = journal.db, set[str]()
    while True:
        # The run is read first: one that has ended has all its steps.
        now, values = runs.get(db, run.key), journal.values()
        if now is None or now.nonce != run.nonce:
            raise NotFound(f"run {run.id} has been pruned")
        while page := calls.finished_after(db, run.key, after, PAGE):
            for call in page:
                after = call.finish or after
                yield RunEvent(id=after, type="step", call=call_view(values, call))
        if not live:
            return
        if now.owner and not journal.owners.alive(now.owner):
            await journal.sweep()
        elif now.status == "waiting":
            pending = awaited_by(journal, now)
            if {each.id for each in pending} - told:
                told.update(each.id for each in pending)
                yield RunEvent(id=after, type="waiting", approvals=tuple(pending))
        elif now.status != "running" and not about_to_resume(now):
            yield RunEvent(id=after, type="end", run=run_view(values, now))
            return
        await wait(timeout=POLL_S if now.status == "running" else 5 * POLL_S)


def about_to_resume(run: RunRecord) -> bool:
    return run.status == "interrupted" and run.kind == "run" and bool(run.due_at and run.factory)
