"""The way in for calls between the host's own parts outside a run: checked and policed, but not journaled.

Whatever needs the journal goes through the stages instead: a call inside a run, a flow, and a call that asks.
"""

from __future__ import annotations

import asyncio
import os
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import aclosing
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from ferrule.core.bridge import block, wait
from ferrule.core.codec import CodecError
from ferrule.core.errors import Denied, FerruleError, InvalidCall, OutcomeUnknown, TimedOut
from ferrule.core.operation import Effect, Operation
from ferrule.core.tracing import counted
from ferrule.gate.ambient import UNRECORDED, enclosing_call
from ferrule.gate.lanes import Lane
from ferrule.gate.stages.policy import facts_of

if TYPE_CHECKING:
    from ferrule.gate.gate import Gate

Args = Sequence[Any]
Kwargs = Mapping[str, Any]


class UnrecordedCall:
    """What `current_call()` gives the tool. Nothing repeats such a call, so its key is always new."""

    run_id = ""

    def __init__(self, gate: Gate, operation: Operation, arguments: dict[str, Any]) -> None:
        outer = enclosing_call()
        self.operation, self.name, self.arguments = operation, operation.name, arguments
        self.principal = outer.principal if outer else gate.principal

    @cached_property
    def idempotency_key(self) -> str:
        return f"{self.principal.tenant}-{os.urandom(16).hex()}"


def call_sync(gate: Gate, operation: Operation, args: Args, kwargs: Kwargs, private: bool = False) -> Any:
    """A `private` call stays out of the journal inside a run too, because its result may be a secret."""
    if (call := _admit(gate, operation, args, kwargs, private)) is None:
        return block(gate.call(operation, args, kwargs))
    args, kwargs = operation.signature.unbind(call.arguments)
    token = UNRECORDED.set(call)
    try:
        with counted(operation.name):
            if operation.timeout_s is None or operation.inline:
                return operation.handler(*args, **kwargs)
            return _within_limit(operation, args, kwargs)
    finally:
        UNRECORDED.reset(token)


async def call_async(gate: Gate, operation: Operation, args: Args, kwargs: Kwargs) -> Any:
    if (call := _admit(gate, operation, args, kwargs)) is None:
        return await gate.call(operation, args, kwargs)
    args, kwargs = operation.signature.unbind(call.arguments)
    token = UNRECORDED.set(call)
    try:
        with counted(operation.name):
            if operation.timeout_s is None:
                return await operation.handler(*args, **kwargs)
            try:
                async with asyncio.timeout(operation.timeout_s) as limit:
                    return await operation.handler(*args, **kwargs)
            except TimeoutError:
                if limit.expired():
                    raise _timed_out(operation) from None
                raise
    finally:
        UNRECORDED.reset(token)


async def call_stream(gate: Gate, operation: Operation, args: Args, kwargs: Kwargs) -> AsyncIterator[Any]:
    """A limit on a whole stream takes a task to watch it, which the stages have."""
    call = _admit(gate, operation, args, kwargs) if operation.timeout_s is None else None
    if call is None:
        items: Any = gate.stream(operation, args, kwargs)
    else:
        args, kwargs = operation.signature.unbind(call.arguments)
        items = operation.handler(*args, **kwargs)
    async with aclosing(items):
        async for item in items:
            yield item


def _admit(
    gate: Gate, operation: Operation, args: Args, kwargs: Kwargs, private: bool = False
) -> UnrecordedCall | None:
    """None if the call has to be recorded."""
    if operation.effect is Effect.FLOW or ((enclosing_call() or gate.rehearsal) and not private):
        return None
    name, signature = operation.name, operation.signature
    call = UnrecordedCall(gate, operation, signature.validate(name, signature.bind(name, args, kwargs)))
    if not gate.policy.concerns(name, operation.approval, operation.server):
        return call
    try:
        encoded = gate.journal.values().encode(call.arguments)
    except CodecError as error:
        raise InvalidCall(f"{name}: policy cannot read the arguments: {error}") from None
    verdict = gate.policy.decide(facts_of(operation), encoded, call.principal)
    if verdict.then == "deny":
        raise Denied(f"{name} was denied by {verdict.why}")
    return call if verdict.then == "allow" else None


def _within_limit(operation: Operation, args: Args, kwargs: Kwargs) -> Any:
    lane = Lane.take()
    job = lane.submit(partial(operation.handler, *args, **kwargs))
    try:
        if not block(wait(job.done, timeout=operation.timeout_s)):
            raise _timed_out(operation)
        return job.outcome()
    finally:
        lane.blocked = not job.done.is_set
        lane.give_back()


def _timed_out(operation: Operation) -> FerruleError:
    what = f"{operation.name} took longer than its limit of {operation.timeout_s:g} s"
    if operation.effect is not Effect.ONCE:
        return TimedOut(what)
    return OutcomeUnknown(
        f"{what}, and may have taken effect. It was called outside a run, so it is not in the inbox: "
        "check before you call it again"
    )
