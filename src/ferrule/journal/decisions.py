"""A person's answers to what waits for them. Each only records: the run's owner carries on."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal

from ferrule.core.codec import dumps
from ferrule.core.errors import Conflict, Denied, InvalidCall, NotFound, ToolFailed, nearest
from ferrule.core.principal import Principal
from ferrule.journal import approvals, blobs, runs, standing
from ferrule.journal.journal import Journal, settle
from ferrule.journal.owners import describe_owner
from ferrule.journal.records import CONSENT, ApprovalRecord, RunRecord
from ferrule.journal.views import Approval, approval_view
from ferrule.store.writer import Transaction

_ANSWERED_WITH = {
    "approval": "waits for approval; answer it with `approve` or `reject`",
    "unknown": "is an unknown outcome; answer it with `resolve` and --done, --retry or --failed",
    "question": "is a question; answer it with `answer` or `reject`",
}


async def approve(
    journal: Journal, who: Principal, id: str, *, always: bool, choice: str | None = None
) -> Approval:
    values = journal.values()

    def record(tx: Transaction, request: ApprovalRecord, run: RunRecord) -> None:
        consent = request.fingerprint == CONSENT
        if consent and always:
            raise InvalidCall(f"{request.tool} asks something new each time, so it cannot be approved always")
        options = values.read(request.arguments)["options"] if consent else []
        if choice is not None and choice not in options:
            offered = f"its options are {', '.join(map(repr, options))}" if options else "it has no options"
            raise InvalidCall(f"{id} cannot be approved with the choice {choice[:60]!r}: {offered}")
        approvals.decide(tx, id, "approved", who.person, result=None if choice is None else dumps(choice))
        if consent:  # an answer that came in time stands, however late its run is resumed
            approvals.use(tx, id, "approved")
        if always:
            standing.grant(tx, run, request.agent, request.tool, who.person)

    return await _decide(journal, who, id, "approval", record)


async def reject(journal: Journal, who: Principal, id: str, reason: str) -> Approval:
    def record(tx: Transaction, request: ApprovalRecord, run: RunRecord) -> None:
        approvals.decide(tx, id, "rejected", who.person, reason=reason or None)

    asked = approvals.get(journal.db, id)
    return await _decide(
        journal, who, id, "question" if asked and asked.kind == "question" else "approval", record
    )


async def answer(journal: Journal, who: Principal, id: str, check: Callable[[Any], object]) -> Approval:
    """`check` is given the question, and returns the answer or raises."""
    values = journal.values()

    def record(tx: Transaction, question: ApprovalRecord, run: RunRecord) -> None:
        stored = values.write_result(check(values.read_result(question.arguments)))
        blobs.put(tx, run.key, values.blobs)
        approvals.decide(tx, id, "approved", who.person, result=stored)

    return await _decide(journal, who, id, "question", record)


async def resolve_done(journal: Journal, who: Principal, id: str, result: object) -> Approval:
    values = journal.values()
    stored = values.write_result(result)

    def record(tx: Transaction, doubt: ApprovalRecord, run: RunRecord) -> None:
        blobs.put(tx, run.key, values.blobs)
        settle(tx, doubt, who.person, result=stored)

    return await _decide(journal, who, id, "unknown", record)


async def resolve_failed(journal: Journal, who: Principal, id: str, reason: str) -> Approval:
    def record(tx: Transaction, doubt: ApprovalRecord, run: RunRecord) -> None:
        failure = ToolFailed(f"{doubt.tool} did not take effect" + (f": {reason}" if reason else ""))
        settle(tx, doubt, who.person, error=journal.values().write_error(failure), reason=reason or None)

    return await _decide(journal, who, id, "unknown", record)


async def resolve_retry(journal: Journal, who: Principal, id: str, *, force: bool) -> Approval:
    def record(tx: Transaction, doubt: ApprovalRecord, run: RunRecord) -> None:
        if run.status in ("completed", "failed", "cancelled"):
            raise Conflict(f"run {run.id} is {run.status}, so nothing can be retried; use --done or --failed")
        if not force and doubt.attempt_owner and journal.owners.may_be_running(doubt.attempt_owner):
            raise Conflict(
                f"the first attempt at {doubt.tool} may still be running in "
                f"{describe_owner(doubt.attempt_owner)}. Wait for it or end it, or add --force"
            )
        approvals.decide(tx, id, "retry", who.person)

    return await _decide(journal, who, id, "unknown", record)


async def _decide(
    journal: Journal,
    who: Principal,
    id: str,
    kind: Literal["approval", "unknown", "question"],
    record: Callable[[Transaction, ApprovalRecord, RunRecord], None],
) -> Approval:
    if not who.person:
        raise Denied("only a person may decide what waits for a person")

    def decide(tx: Transaction) -> tuple[ApprovalRecord, RunRecord] | None:
        request = approvals.locked(tx, id)
        run = runs.locked(tx, request.run) if request else None
        if request is None or run is None or run.tenant != who.tenant:
            return None
        if request.kind != kind:
            raise Conflict(f"{id} {_ANSWERED_WITH[request.kind]}")
        if request.status != "pending":
            raise Conflict(f"{id} no longer waits: {_fate(request)}")
        record(tx, request, run)
        return approvals.locked(tx, id) or request, run

    await journal.sweep()
    if decided := await journal.db.announce(decide):
        return approval_view(journal.values(), *decided)
    known = (each.id for each in approvals.pending(journal.db, who.tenant, 1000))
    hint = nearest(id, known) or "; `ferrule approvals` lists what waits"
    raise NotFound(f"nothing waits under the id {id[:60]}{hint}")


def _fate(request: ApprovalRecord) -> str:
    match request.status:
        case "expired":
            return "it has expired"
        case "withdrawn":
            return "its run has taken the request back"
        case "approved" | "rejected":
            return f"it was {request.status} by {request.decided_by}"
    return f"it was resolved as {request.status} by {request.decided_by}"
