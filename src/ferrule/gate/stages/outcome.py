"""A call's outcome is committed before its caller sees it, and callers see outcomes in that order."""

from __future__ import annotations

import asyncio
import logging
import time
from contextlib import suppress
from typing import Any

from ferrule.core.bridge import Latch, blocking, outlast
from ferrule.core.errors import OutcomeUnknown
from ferrule.core.operation import Effect
from ferrule.core.response import describe
from ferrule.gate import unknown
from ferrule.gate.call import Call, Proceed
from ferrule.gate.delivery import handed_over
from ferrule.gate.inbox import still_pending
from ferrule.gate.run import Halt, Released
from ferrule.journal import approvals, calls, runs
from ferrule.store.writer import JournalAway, Transaction

log = logging.getLogger("ferrule")


async def outcome(call: Call, proceed: Proceed) -> Any:
    try:
        try:
            value = await proceed(call)
        except JournalAway as error:  # no outcome of the call's: recording it would fail the run for good
            call.run.settle(call)
            call.run.stop("interrupted", error)
            await call.run.unwind(call)
        except Exception as error:
            await _commit(call, None, error)
            raise
        await _commit(call, value, None)
        return value
    except (Exception, GeneratorExit):
        raise
    except BaseException as interruption:
        with suppress(Released):
            await _cut_short(call, interruption)
        raise
    finally:
        call.run.settle(call)


async def _commit(call: Call, value: Any, error: Exception | None) -> None:
    run, record = call.run, call.record
    if isinstance(error, OutcomeUnknown) and run.doubts:
        if call.parent is None:
            run.stop("waiting", error)
        return
    if call.parent is None and run.costly - {call}:
        run.settle(call)
        await run.drain()
    if call not in run.costly and (call.ordinals or call.operation.effect is Effect.FLOW):
        await run.check(call)  # its code may have swallowed `Released` and made something up
    if run.recording:
        await run.recording.conclude(call, value, error)
    if error is None:
        unkept = run.values.unkept
        record.result, record.error = run.values.write_result(call.kept or value), None
        if run.values.unkept > unkept and call.operation.effect is not Effect.READ:
            run.fragile = True
    else:
        record.error = run.values.write_error(error)
    # A sync caller has no turn: it would wait for a loop that is waiting for it.
    at_once = call.parent is None or blocking() or call.holds_loop
    try:
        await (_write(call) if at_once else _write_in_turn(call))
    except Released:
        if call.operation.effect is Effect.ONCE and call.dispatched:
            await _keep_as_evidence(call, value, error)
        raise
    run.show(call)


async def _write_in_turn(call: Call) -> None:
    """Fields are saved only when the callers before it have acted on their outcomes, as they are restored."""
    earlier, mine = call.run.last_delivery, Latch()
    call.run.last_delivery = mine
    try:
        try:
            if earlier and not earlier.is_set:
                await outlast(earlier)
            await call.run.yield_before(call)
        except asyncio.CancelledError:
            await _write(call)  # it has happened, whether or not its caller still listens
            raise
        await _write(call)
    finally:
        mine.set()


async def _write(call: Call) -> None:
    run, record = call.run, call.record
    if run.recording:
        run.recording.restore_passed()
    start_changed = _save_fields(call)
    record.finish, record.finished_at = next(run.ticks), time.time()
    record.status = "completed" if record.error is None else "failed"

    def work(tx: Transaction, key: int) -> None:
        if start_changed and run.root:
            calls.put(tx, key, run.root.record)
        if call.operation.kind == "model":
            runs.add_turn(tx, key, record.input_tokens + record.output_tokens, record.cost or 0)
        if call.verdict and call.verdict.then == "deny":
            approvals.withdraw(tx, key, record.id)
        if call.with_outcome:
            call.with_outcome(tx)

    await (conclude_run(call) if call.parent is None else run.write(call, work))


def _save_fields(call: Call) -> bool:
    """An effect that has happened must not look like a failure, whatever it has left in the fields."""
    run = call.run
    try:
        return run.fields is not None and run.fields.save(call)
    except Exception as error:
        if not (call.operation.effect is Effect.ONCE and call.dispatched):
            raise
        log.warning(
            "run %s: a resume will lack what %s changed: %s", run.record.id, call.name, describe(error)
        )
        run.fragile = True
        return False


async def conclude_run(root: Call) -> None:
    """The first call's outcome is the run's."""
    run, record = root.run, root.run.record
    columns = {
        "status": root.record.status,
        "result": root.record.result,
        "error": root.record.error,
        "owner": None,
    }
    attended = run.options.attended is None or run.options.attended()
    delivery = run.options.delivery
    if given := record.joinable and run.options.join and attended:
        columns |= handed_over(run.gate.journal, delivery)

    def conclude(tx: Transaction, key: int) -> None:
        runs.update(tx, key, **columns)
        approvals.withdraw(tx, key)
        if root.with_outcome:
            root.with_outcome(tx)

    for name, value in columns.items():
        setattr(record, name, value)
    writing = run.write(root, conclude if run.written or root.with_outcome else None)
    await (delivery.hold(record, writing) if given and delivery else writing)
    run.finished = True
    run.halted.set()
    run.ended.set()


async def _keep_as_evidence(call: Call, value: Any, error: Exception | None) -> None:
    run = call.run
    if run.halt and run.unwritable:
        failure = OutcomeUnknown(f"{call.name} ran, but its outcome was not recorded: {run.halt.error}")
        run.halt = Halt(run.halt.status, failure, 0)
    else:
        await unknown.record_late(call, call.record.attempt or "", value, error)


async def _cut_short(call: Call, interruption: BaseException) -> None:
    run, record = call.run, call.record
    once = call.operation.effect is Effect.ONCE
    run.notice_interruption(interruption)
    if once and record.status == "running":
        if call.cut_off is not None and call.parent is None and call.principal.front == "python":
            # A remote caller may only have lost its line. This one gave up, so an equal call is a new one.
            await _commit(call, call.cut_off, None)
        elif call.dispatched:
            await unknown.mark(call, interruption)
            if call.cut_off is not None:
                await unknown.record_late(call, record.attempt or "", call.cut_off, None)
        else:
            record.status = "skipped"
            if not run.unwritable:
                await run.write(call)
    if run.halted.is_set or not isinstance(interruption, asyncio.CancelledError):
        return
    # The run's own code cancelled it, and will go on.
    if record.status == "unknown":
        known = call.cut_off is not None and call.parent is not None  # it starts again, and is told
        if not call.sheltered and (known or still_pending(run.gate, [record.attempt or ""])):
            run.stop("waiting")  # what follows a timeout is often a retry
    elif once and call.dispatched:
        if call.parent and not call.sheltered:
            run.stop("waiting")  # too late, for it has happened: the run starts again, and is told so
    elif call.parent and call.operation.kind != "timer":
        record.finish, record.finished_at = next(run.ticks), time.time()
        record.status = "cancelled"
        await run.write(call, lambda tx, key: approvals.withdraw(tx, key, record.id))
