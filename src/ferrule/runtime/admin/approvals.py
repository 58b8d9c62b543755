"""What waits for a person."""

from __future__ import annotations

import builtins
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Field

from ferrule.catalog.marks import tool
from ferrule.core.errors import NotFound, nearest
from ferrule.gate.ambient import CALLER
from ferrule.gate.gate import Gate
from ferrule.journal import approvals, calls, decisions, runs, standing
from ferrule.journal.standing import StandingApproval
from ferrule.journal.views import Approval, CallInfo, RunInfo, approval_view, call_view, run_view
from ferrule.runtime.admin.runs import Origin, origin_of

Id = Annotated[str, Field(max_length=200, pattern=r"^[^\x00]*$")]
Reason = Annotated[str, Field(max_length=4000)]


@dataclass(frozen=True, slots=True)
class ApprovalDetail:
    approval: Approval
    run: RunInfo
    origin: Origin
    steps: list[CallInfo]
    """The last ones before its call."""


class Approvals:
    def __init__(self, gate: Gate) -> None:
        self._journal = gate.journal

    @tool(effect="read")
    async def list(self, limit: Annotated[int, Field(ge=1, le=100_000)] = 1000) -> builtins.list[Approval]:
        """Calls that wait for approval and unknown outcomes, oldest first, from every project."""
        await self._journal.sweep()
        db, values = self._journal.db, self._journal.values()
        found = approvals.pending(db, CALLER.get().tenant, limit)
        return [approval_view(values, each, run) for each in found if (run := runs.get(db, each.run))]

    @tool(effect="read")
    async def show(self, id: str, steps: Annotated[int, Field(ge=0, le=1000)] = 10) -> ApprovalDetail:
        """One request, decided or not, with whose it is and the steps that led to it."""
        db, values = self._journal.db, self._journal.values()
        found = approvals.get(db, id) if id.isprintable() else None
        run = runs.get(db, found.run) if found else None
        if found is None or run is None or run.tenant != CALLER.get().tenant:
            raise NotFound(f"there is no request {id[:60]} for tenant {CALLER.get().tenant}")
        return ApprovalDetail(
            approval_view(values, found, run),
            run_view(values, run),
            origin_of(self._journal, run),
            [call_view(values, call) for call in calls.leading_to(db, run.key, found.call, steps)],
        )

    @tool(effect="read")
    async def count(self) -> int:
        """How many things wait for a person."""
        await self._journal.sweep()
        return sum(approvals.count_pending(self._journal.db, CALLER.get().tenant).values())

    @tool(effect="idempotent")
    async def approve(self, id: Id, always: bool = False, choice: str | None = None) -> Approval:
        """Let one call run, once, with exactly the arguments shown.

        Args:
            always: Also let this agent call this tool from now on without asking.
            choice: One of the request's `options`, if it has any.
        """
        return await decisions.approve(self._journal, CALLER.get(), id, always=always, choice=choice)

    @tool(effect="idempotent")
    async def reject(self, id: Id, reason: Reason = "") -> Approval:
        """Refuse a call. Its caller, and so the model, is given the reason."""
        return await decisions.reject(self._journal, CALLER.get(), id, reason)

    @tool(effect="idempotent")
    async def answer(self, id: Id, answer: dict[str, Any]) -> Approval:
        """Answer a tool's question with the fields that its schema asks for. `reject` declines it."""
        from ferrule.mcp.elicitation import checked_answer

        return await decisions.answer(
            self._journal, CALLER.get(), id, lambda asked: checked_answer(asked, answer)
        )

    @tool(effect="idempotent")
    async def resolve(
        self,
        id: Id,
        outcome: Literal["done", "retry", "failed"],
        result: Any = None,
        reason: Reason = "",
        force: bool = False,
    ) -> Approval:
        """Say what became of a call that was cut off.

        Args:
            outcome: `done` if it took effect; if it did not, `retry` to run it again or `failed` not to.
            result: With `done`, what the call returned.
            reason: With `failed`, what its caller is told.
            force: With `retry`, go ahead although the first attempt may still be running.
        """
        if outcome == "done":
            return await decisions.resolve_done(self._journal, CALLER.get(), id, result)
        if outcome == "retry":
            return await decisions.resolve_retry(self._journal, CALLER.get(), id, force=force)
        return await decisions.resolve_failed(self._journal, CALLER.get(), id, reason)

    @tool(effect="read")
    async def standing(self) -> builtins.list[StandingApproval]:
        """The tools that agents may call without asking."""
        return standing.listing(self._journal.db, CALLER.get().tenant)

    @tool(effect="idempotent")
    async def revoke(self, id: Id) -> StandingApproval:
        """End a standing approval."""
        db, tenant = self._journal.db, CALLER.get().tenant
        if revoked := await db.write(lambda tx: standing.revoke(tx, tenant, id), durable=True):
            return revoked
        known = (each.id for each in standing.listing(db, tenant))
        raise NotFound(f"there is no standing approval {id[:60]}{nearest(id, known)}")
