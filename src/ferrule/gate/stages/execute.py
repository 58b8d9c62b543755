"""The operation's own code runs: async code on the caller's loop, sync code off it."""

from __future__ import annotations

import asyncio
import inspect
import time
from collections.abc import Callable
from contextlib import aclosing
from functools import partial
from typing import Any

from ferrule.core.bridge import Latch, block, blocking, unblocked, wait
from ferrule.core.errors import OutcomeUnknown, ToolFailed
from ferrule.core.operation import Effect
from ferrule.gate import unknown
from ferrule.gate.ambient import CALL
from ferrule.gate.call import Call
from ferrule.gate.lanes import Job, Lane, holds_foreign_connection
from ferrule.gate.run import Released
from ferrule.gate.timeouts import timed_out, within_limit

_WRONG_THREAD = object()


async def execute(call: Call) -> Any:
    operation, run = call.operation, call.run
    if run.ended.is_set:
        await run.unwind(call)
    args, kwargs = operation.signature.unbind(call.arguments)
    handler = partial(operation.handler, *args, **kwargs)
    run.show(call)
    token = CALL.set(call)
    call.working = operation.effect is not Effect.FLOW
    try:
        if operation.mode == "sync":
            result = await _run_sync(call, handler)
            # A sync decorator over an async function has not done the work yet.
            if inspect.iscoroutine(result) and not blocking():
                return await result
            return result
        call.dispatched = True
        work = handler() if operation.mode == "async" else _collect(call, handler)
        return await (work if operation.timeout_s is None else within_limit(operation, work))
    except SystemExit as error:
        # A script may end itself. A process that serves others may not be ended by one call.
        if not (call.principal.token or run.gate.principal.front == "serve"):
            raise
        failure = OutcomeUnknown if operation.effect is Effect.ONCE and call.dispatched else ToolFailed
        raise failure(f"{call.name} tried to end the process ({error!r})") from error
    finally:
        call.working = False
        CALL.reset(token)


async def _collect(call: Call, handler: Callable[[], Any]) -> list[Any]:
    items = []
    async with aclosing(handler()) as stream:
        async for item in stream:
            items.append(item)
            if call.on_item:
                call.on_item(item)
    return items


async def _run_sync(call: Call, handler: Callable[[], Any]) -> Any:
    def enter() -> Any:
        call.dispatched = True
        result = handler()
        return list(result) if inspect.isgenerator(result) else result

    def enter_if_able() -> Any:
        return _WRONG_THREAD if holds_foreign_connection(call.operation.owner) else enter()

    if lane := _lane_for(call):
        result = await _on_lane(call, lane, enter if lane.pinned else enter_if_able)
        if result is not _WRONG_THREAD:
            return result
    if not blocking():
        call.holds_loop = True
    return unblocked(enter)


def _lane_for(call: Call) -> Lane | None:
    """None to stay on this thread."""
    run, lane = call.run, call.run.lane
    if call.operation.inline:
        return None
    if lane and (lane.is_current() or any(above.on_lane for above in call.ancestors())):
        # The lane is taken by a call that is waiting for this one.
        return None if call.operation.timeout_s is None else Lane.take()
    if lane and lane.pinned:
        return lane
    if blocking() and call.operation.timeout_s is None:
        return None
    if lane is None or lane.blocked:
        if lane:
            lane.give_back()
        lane = run.lane = Lane.take()
    return lane


async def _on_lane(call: Call, lane: Lane, function: Callable[[], Any]) -> Any:
    run, limit = call.run, call.operation.timeout_s
    deadline = None if limit is None else time.monotonic() + limit
    call.on_lane = own = lane is run.lane
    job = lane.submit(function)
    try:
        await wait(job.done, run.stopping(call), timeout=limit)
        if not job.done.is_set and run.stopping(call).is_set:
            if job.withdraw():
                run.settle(call)
                await run.unwind(call)
            await wait(job.done, run.ended, timeout=deadline and max(deadline - time.monotonic(), 0))
    except (asyncio.CancelledError, KeyboardInterrupt):
        _give_up(call, lane, job)
        raise
    else:
        if job.done.is_set:
            return job.outcome()
        _give_up(call, lane, job)
        raise Released if run.ended.is_set else timed_out(call.operation, started=call.dispatched)
    finally:
        call.on_lane = False
        if not own:
            lane.give_back()


def _give_up(call: Call, lane: Lane, job: Job) -> None:
    """A thread cannot be stopped, so what a `once` call comes to there is kept as evidence."""
    if job.withdraw():
        return
    call.dispatched = lane.blocked = True
    if attempt := call.record.attempt:
        call.marked = marked = Latch()

        async def report() -> None:
            await wait(marked)
            await unknown.record_late(call, attempt, job.result, job.error)

        lane.submit(lambda: block(report()))
