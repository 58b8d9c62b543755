"""An effect's intent is on disk before it starts, so a call that is cut off is never just forgotten."""

from __future__ import annotations

import sys
from typing import Any

from ferrule.core.codec import CodecError
from ferrule.core.errors import ConfigError, OutcomeUnknown, Rejected
from ferrule.core.operation import Effect
from ferrule.gate import unknown
from ferrule.gate.call import Call, Proceed
from ferrule.journal import approvals
from ferrule.store.writer import Transaction

_RESTORED = "its run was restored from a backup, and may have made this call since"


async def intent(call: Call, proceed: Proceed) -> Any:
    run, operation = call.run, call.operation
    if run.fields and operation.owner is not None:
        run.fields.watch(call)
    if operation.effect is Effect.ONCE:
        return await _at_most_once(call, proceed)
    if operation.effect is Effect.IDEMPOTENT or operation.kind == "model":
        await unknown.none_pending(call)
    call.record.status = "running"
    if call.approval or _announces_itself(call):
        await _write(call, durable=operation.effect is Effect.IDEMPOTENT)
    if operation.kind == "model":
        run.costly.add(call)
    return await proceed(call)


def _announces_itself(call: Call) -> bool:
    """What is free to repeat needs no intent: its row is written once, with its outcome."""
    operation = call.operation
    if operation.effect is Effect.FLOW and call.parent:
        return False  # a replay does not wait for the disk here, so it would enter the flow at another moment
    if operation.effect is Effect.READ or operation.scope == "admin":
        return False
    return operation.kind in ("tool", "generation")


async def _at_most_once(call: Call, proceed: Proceed) -> Any:
    run, record, handling = call.run, call.record, sys.exception()
    while True:
        if record.status == "unknown":
            resolution = await unknown.resolution_of(call)
            if resolution.status == "done":
                try:
                    return unknown.result_of(call, resolution.result)
                except (CodecError, ConfigError) as error:
                    await run.stop_unread(call, error)
            if resolution.status == "failed":
                raise run.values.read_error(resolution.error)
            retry = resolution.id
        else:
            await unknown.none_pending(call)
            retry = None
            if run.record.restored_at:
                await run.check(call)
                record.attempt = approvals.new_id()
                await unknown.mark(call, OutcomeUnknown(_RESTORED))
                continue
        await run.check(call)
        earlier = record.attempt
        record.attempt, record.status = approvals.new_id(), "running"
        call.dispatched = False
        run.costly.add(call)
        try:
            await _write(call, durable=True, retry=retry)
        except _Overtaken:
            record.attempt, record.status = earlier, "unknown"
            run.settle(call)
            continue
        try:
            return await proceed(call)
        except Exception as error:
            if not (call.dispatched and unknown.leaves_doubt(error, handling)):
                raise
            await unknown.mark(call, error)


class _Overtaken(Exception):
    """The old attempt's outcome arrived between the decision to retry and the retry."""


async def _write(call: Call, *, durable: bool, retry: str | None = None) -> None:
    approval, call.approval = call.approval, None

    def spend(tx: Transaction, key: int) -> None:
        if approval and not approvals.use(tx, approval, "approved"):
            raise Rejected(f"{call.name} was not run: its approval has been used already")
        if retry and not approvals.use(tx, retry, "retry"):
            raise _Overtaken

    await call.run.write(call, spend, durable=durable)
