"""Inspecting and steering runs."""

from __future__ import annotations

import asyncio
import builtins
import contextvars
import json
import time
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Annotated

from pydantic import Field

from ferrule.catalog.marks import tool
from ferrule.companions import tokens
from ferrule.core.bridge import Latch, wait
from ferrule.core.durations import seconds_in
from ferrule.core.errors import Conflict, NotFound, RunCancelled
from ferrule.gate.ambient import CALLER
from ferrule.gate.gate import Gate
from ferrule.gate.inbox import Waiting
from ferrule.journal import activity, approvals, blobs, calls, resumes, runs
from ferrule.journal.activity import Stats
from ferrule.journal.budgets import Dollars
from ferrule.journal.journal import Journal
from ferrule.journal.pictures import Picture, pictures_of
from ferrule.journal.records import FINISHED, RunRecord, RunStatus
from ferrule.journal.views import Approval, CallInfo, RunInfo, approval_view, call_view, moment, run_view

RESUME_S = 5


@dataclass(frozen=True, slots=True)
class Origin:
    """Who started a run."""

    front: str
    companion: str
    session: str
    token: str
    """Its name, or else its id."""


@dataclass(frozen=True, slots=True)
class Resume:
    at: datetime
    after: int
    """The calls with a higher id started since."""


@dataclass(frozen=True, slots=True)
class RunDetail:
    run: RunInfo
    calls: list[CallInfo]
    """In the order they started."""
    approvals: list[Approval]
    more: bool
    """Whether there are calls after these."""
    origin: Origin
    resumes: list[Resume]
    replayed: list[int]
    """The ids of those of these calls that a resume answered from the journal."""
    pictures: list[Picture]
    resumable: bool
    """It has stopped short, its code can be found again, and nothing that it waits for is undecided."""


@dataclass(frozen=True, slots=True)
class Cancelled:
    run: RunInfo
    children: list[str]
    in_flight: list[CallInfo]
    """The `once` calls among these are now unknown outcomes."""


def origin_of(journal: Journal, run: RunRecord) -> Origin:
    caller = json.loads(run.principal)
    token = tokens.find(journal.db, caller["token"][: tokens.ID_LENGTH]) if "token" in caller else None
    named = (token.name or token.id) if token else ""
    return Origin(caller.get("front", ""), caller.get("companion", ""), caller.get("session", ""), named)


async def cancel_run(journal: Journal, run: RunRecord, by: str) -> Cancelled:
    if run.status in FINISHED and run.status != "cancelled":
        raise Conflict(f"run {run.id} has already {run.status}")
    values, why = journal.values(), RunCancelled(f"run {run.id} was cancelled{f' by {by}' if by else ''}")
    stopped = await journal.cancel(run.key, values.write_error(why))
    return Cancelled(
        run_view(values, runs.get(journal.db, run.key) or run),
        [each.id for each, _ in stopped if each.key != run.key],
        [call_view(values, call) for _, in_flight in stopped for call in in_flight],
    )


class Runs:
    def __init__(self, gate: Gate) -> None:
        self._gate, self._journal = gate, gate.journal

    @tool(effect="read")
    async def list(
        self,
        status: RunStatus | None = None,
        limit: Annotated[int, Field(ge=1, le=100_000)] = 50,
        before: str | None = None,
        everywhere: bool = False,
        query: Annotated[str, Field(max_length=200, pattern=r"^[^\x00]*$")] = "",
    ) -> builtins.list[RunInfo]:
        """The project's runs, newest first.

        Args:
            before: The id of the last run of the previous page.
            everywhere: List every project's runs.
            query: A run's id; or part of the id or operation of one of the latest 20,000.
        """
        await self._journal.sweep()
        found = (partial(activity.matching, text=query) if query else runs.listing)(
            self._journal.db,
            CALLER.get().tenant,
            None if everywhere else self._gate.project,
            status=status,
            before=None if before is None else self._find(before).key,
            limit=limit,
        )
        values = self._journal.values()
        return [run_view(values, run) for run in found]

    @tool(effect="read")
    async def show(
        self,
        id: str,
        after: Annotated[int, Field(ge=0, lt=2**63)] = 0,
        limit: Annotated[int, Field(ge=1, le=100_000)] = 1000,
    ) -> RunDetail:
        """One run with its model turns, cells, calls and approvals.

        Args:
            after: The id of the last call of the previous page.
        """
        await self._journal.sweep()
        run, db, values = self._find(id), self._journal.db, self._journal.values()
        page = calls.of_run(db, run.key, after=after, limit=limit + 1)
        shown, asked, resumed = page[:limit], approvals.of_run(db, run.key), resumes.of_run(db, run.key)
        reached = resumed[-1][0] if resumed else 0
        idle = run.owner is None and run.factory is not None and run.status not in (*FINISHED, "running")
        return RunDetail(
            run_view(values, run),
            [call_view(values, call) for call in shown],
            [approval_view(values, each, run) for each in asked],
            more=len(page) > limit,
            origin=origin_of(self._journal, run),
            resumes=[Resume(moment(at), tick) for tick, at in resumed],
            replayed=[call.id for call in shown if call.finish and call.finish <= reached],
            pictures=[picture for call in shown for picture in pictures_of(values, call)],
            resumable=idle and not any(each.status == "pending" for each in asked),
        )

    @tool(effect="read")
    async def picture(self, id: str, hash: Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]) -> bytes:
        """The bytes of one of the pictures that `show` lists."""
        if not blobs.is_used_by(self._journal.db, self._find(id).key, hash):
            raise NotFound(f"run {id} has no picture {hash[:12]}")
        return self._journal.read_blob(hash)

    @tool(effect="read")
    async def stats(self, steps: Annotated[int, Field(ge=1, le=1_000_000)] = 10_000) -> Stats:
        """Calls, errors and latency by tool.

        Args:
            steps: How many of the project's latest steps are counted.
        """
        db, tenant = self._journal.db, CALLER.get().tenant
        return await asyncio.to_thread(activity.stats, db, tenant, self._gate.project, steps)

    @tool(effect="idempotent")
    async def resume(self, id: str, max_cost: Dollars | None = None) -> RunInfo:
        """Carry a run on in the background of this process. It is given back as soon as it has begun.

        Args:
            max_cost: A new cap on what it may spend, in US dollars.
        """
        await self._journal.sweep()
        run, runtime, begun = self._find(id), self._gate.runtime, Latch()
        if run.status in FINISHED:
            raise Conflict(f"run {run.id} is {run.status}, so there is nothing to resume")
        options = {"wait": False, "tenant": run.tenant, "max_cost": max_cost}
        work = runtime.resume(run.id, on_open=lambda _: begun.set(), **options)
        # In a context of its own, or it would be a child of this operation's run.
        task = contextvars.Context().run(runtime.background.carry, work, run.tenant, run.id)
        task.add_done_callback(lambda _: begun.set())
        await wait(begun, timeout=RESUME_S)
        now = runs.get(self._journal.db, run.key) or run
        error = task.exception() if task.done() and not task.cancelled() else None
        if error and now.status not in FINISHED and not isinstance(error, Waiting):
            raise error
        return run_view(self._journal.values(), now)

    @tool(effect="idempotent")
    async def cancel(self, id: str) -> Cancelled:
        """Stop a run and its children for good, and say which calls were in flight."""
        return await cancel_run(self._journal, self._find(id), CALLER.get().person)

    @tool(effect="idempotent", destructive=True)
    async def prune(self, older_than: float | str, everywhere: bool = False) -> int:
        """Remove finished runs, and give their number. An id that was pruned starts a new run.

        Args:
            older_than: Seconds, or a length of time such as `30d`.
            everywhere: Prune every project's runs.
        """
        before = time.time() - seconds_in(older_than, "older_than")
        return await self._journal.prune(
            CALLER.get().tenant, None if everywhere else self._gate.project, before
        )

    def _find(self, id: str) -> RunRecord:
        return self._journal.find(CALLER.get().tenant, self._gate.project, id)
