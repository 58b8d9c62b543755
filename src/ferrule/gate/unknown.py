"""Unknown outcomes: `once` calls that were cut off after they started."""

from __future__ import annotations

import asyncio
import inspect
import logging
from typing import Any

from ferrule.catalog.checks import check_for
from ferrule.core.bridge import block, blocking, unblocked
from ferrule.core.errors import FerruleError, OutcomeUnknown
from ferrule.core.response import describe
from ferrule.gate.ambient import CALL
from ferrule.gate.call import Call
from ferrule.gate.inbox import as_typed, decision_on, still_pending
from ferrule.gate.lanes import Lane, holds_foreign_connection
from ferrule.gate.run import Released
from ferrule.journal import approvals, blobs
from ferrule.journal.journal import settle
from ferrule.journal.records import ApprovalRecord
from ferrule.store.writer import JournalAway, Transaction

log = logging.getLogger("ferrule")

RECONCILE_TIMEOUT_S = 60
# How the common HTTP clients say that a request was sent and no answer came, or was never sent.
_UNANSWERED = {
    *("TimeoutError", "Timeout", "TimeoutException", "ReadTimeoutError", "TimeoutExpired"),
    *("ConnectionResetError", "ConnectionAbortedError", "BrokenPipeError", "ConnectionClosedError"),
    *("ReadError", "WriteError", "RemoteProtocolError", "ProtocolError", "ChunkedEncodingError"),
    *("IncompleteRead", "IncompleteReadError", "ServerDisconnectedError", "ClientPayloadError"),
}
_UNSENT = {
    *("ConnectionRefusedError", "ConnectTimeout", "ConnectTimeoutError", "PoolTimeout", "ConnectError"),
    *("ClientConnectorError", "ConnectionTimeoutError", "NewConnectionError", "gaierror"),
}
_EITHER = {"ConnectionError", "ClientOSError", "APIConnectionError"}
_MAX_CAUSES = 16


def leaves_doubt(error: BaseException, callers: BaseException | None = None) -> bool:
    """Whether a tool's error comes of a timeout or a lost connection, so that the effect may have happened.

    The outermost cause that says either way decides. `callers` is the error that the tool's caller was
    handling: Python chains that on too.
    """
    doubt = False
    for _ in range(_MAX_CAUSES):
        names = {cls.__name__ for cls in type(error).__mro__}
        if isinstance(error, BaseExceptionGroup):
            return any(leaves_doubt(each, callers) for each in error.exceptions)
        if isinstance(error, FerruleError):
            return doubt or isinstance(error, OutcomeUnknown | JournalAway)
        if names & (_UNSENT | _UNANSWERED):
            return not names & _UNSENT
        doubt = doubt or bool(names & _EITHER)
        if (cause := error.__cause__ or error.__context__) is None or cause is callers:
            break
        error = cause
    return doubt


async def mark(call: Call, error: BaseException) -> None:
    run, record = call.run, call.record
    if isinstance(error, asyncio.CancelledError | KeyboardInterrupt):
        why = "it was stopped while it was running"
    else:
        why = describe(error)
    marked, call.marked = call.marked, None
    owner = run.gate.journal.owners.me if marked else None
    record.status = "unknown"
    run.doubts.add(record.attempt or "")
    for above in call.ancestors():
        above.doubted = True
    try:
        await run.write(
            call, lambda tx, key: approvals.insert(tx, approvals.unknown_outcome(key, record, why, owner))
        )
    except Released:  # whoever took the run has recorded the doubt, but cannot know that the call is over
        if owner is None and not run.unwritable:
            await run.gate.journal.db.write(lambda tx: approvals.end_attempt(tx, record.attempt or ""))
        raise
    finally:
        run.settle(call)
        if marked:
            marked.set()


async def record_late(call: Call, attempt: str, result: Any, error: BaseException | None) -> None:
    journal = call.run.gate.journal
    values = journal.values()
    try:
        if error is not None and (not isinstance(error, Exception) or leaves_doubt(error)):
            await journal.db.announce(lambda tx: approvals.end_attempt(tx, attempt))
        elif error is not None:
            await journal.accept_late(attempt, None, values.write_error(error), {})
        else:
            await journal.accept_late(attempt, values.write_result(result), None, values.blobs)
    except FerruleError as failure:
        log.warning("the late outcome of %s could not be recorded: %s", call.name, failure)


async def resolution_of(call: Call) -> ApprovalRecord:
    """What a person, the tool's `reconcile` or the late outcome says became of the call."""
    run = call.run
    doubt = approvals.get(run.gate.journal.db, call.record.attempt or "")
    assert doubt is not None, "a call is marked unknown in the write that records the doubt"
    if doubt.status == "pending" and call.operation.reconcile:
        doubt = await _reconciled(call, doubt)
    if doubt.status == "pending" and _told_at_once(call):
        raise _unknown(doubt, call.principal.tenant)
    doubt = await decision_on(call, doubt)
    run.doubts.discard(doubt.id)
    return doubt


async def none_pending(call: Call) -> None:
    """Whatever is done next may depend on the unknown outcome, or repeat it."""
    run = call.run
    while run.doubts and not (call.sheltered and _others_doubts_only(call)):
        ids = set(run.doubts)
        for doubt in still_pending(run.gate, ids):
            if _told_at_once(call):
                raise _unknown(doubt, call.principal.tenant)
            await decision_on(call, doubt, announce=False)
        run.doubts -= ids


def result_of(call: Call, stored: str | None) -> Any:
    """A person gives JSON, and the caller expects the tool's own return type."""
    value = call.run.values.read_result(stored)
    try:
        return check_for(getattr(call.operation.signature, "returns", Any)).validate(value, "the result")
    except Exception as error:  # a validator may raise anything, and the call has happened all the same
        misfit = describe(error)
        log.warning("%s was resolved with a value that is passed on as given: %s", call.name, misfit)
        return value


def _others_doubts_only(call: Call) -> bool:
    """A `once` call that has started may finish, unless the doubt is about one of its own calls."""
    return not any(above.doubted for above in call.ancestors() if above.operation.effect == "once")


def _told_at_once(call: Call) -> bool:
    return call.run.record.kind == "call" or (call.holds_loop and call.sheltered)


def _unknown(doubt: ApprovalRecord, tenant: str) -> OutcomeUnknown:
    return OutcomeUnknown(
        f"{doubt.tool} may or may not have taken effect: {doubt.rule}. Find out, then run "
        f"`ferrule resolve {as_typed(doubt.id, tenant)}` with --done, --retry or --failed"
    )


async def _reconciled(call: Call, doubt: ApprovalRecord) -> ApprovalRecord:
    journal, values = call.run.gate.journal, call.run.gate.journal.values()
    call.working = True
    try:
        found = await _look_up(call)
    except Exception as error:
        log.warning("could not reconcile %s, so a person has to: %s", call.name, describe(error))
        return doubt
    finally:
        call.working = False
    # A request that was given up on a moment ago may yet arrive, so finding nothing proves nothing then.
    if found is None and (call.dispatched or journal.owners.may_be_running(doubt.attempt_owner)):
        return doubt
    if found is None and call.run.record.restored_at:  # it may have been made under another key
        return doubt
    result = values.write_result(found)

    def decide(tx: Transaction) -> ApprovalRecord:
        if (now := approvals.locked(tx, doubt.id)) and now.status == "pending":
            if found is None:
                approvals.decide(tx, doubt.id, "retry", "reconcile")
            else:
                blobs.put(tx, doubt.run, values.blobs)
                settle(tx, doubt, "reconcile", result=result)
        return approvals.locked(tx, doubt.id) or doubt

    return await journal.db.announce(decide)


async def _look_up(call: Call) -> Any:
    """Outside the run, so that the tools which `reconcile` calls are never answered from the journal."""
    reconcile, run = call.operation.reconcile, call.run
    assert reconcile is not None

    def look() -> Any:
        token = CALL.set(None)
        try:
            return reconcile(call.idempotency_key)
        finally:
            CALL.reset(token)

    async def finish(pending: Any) -> Any:
        CALL.set(None)
        return await asyncio.wait_for(pending, RECONCILE_TIMEOUT_S)

    lane = run.lane if run.lane and run.lane.pinned else Lane.take()
    try:
        if lane.is_current():
            found = unblocked(look)
        else:
            found = await _on(
                lane, lambda: look if holds_foreign_connection(call.operation.owner) else look()
            )
            found = unblocked(look) if found is look else found
    finally:
        if lane is not run.lane:
            lane.give_back()
    if not inspect.isawaitable(found):
        return found
    if not blocking():
        return await asyncio.create_task(finish(found))
    spare = Lane.take()
    try:
        return block(_on(spare, lambda: asyncio.run(finish(found))))
    finally:
        spare.give_back()


async def _on(lane: Lane, function: Any) -> Any:
    if job := await lane.finished(function, RECONCILE_TIMEOUT_S):
        return job.outcome()
    raise TimeoutError(f"it took longer than {RECONCILE_TIMEOUT_S} s")
