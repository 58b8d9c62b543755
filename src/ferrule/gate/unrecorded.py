"""The way in for calls between the host's own parts outside a run: checked and policed, but not journaled.

Whatever needs the journal goes through the stages instead: a call inside a run, a flow, and a call that asks.
"""

from __future__ import annotations

import os
from collections.abc import AsyncIterator, Awaitable, Mapping, Sequence
from contextlib import aclosing
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from ferrule.core.bridge import block
from ferrule.core.codec import CodecError
from ferrule.core.errors import Denied, InvalidCall
from ferrule.core.operation import Effect, Operation
from ferrule.core.tracing import counted
from ferrule.gate.ambient import UNRECORDED, enclosing_call
from ferrule.gate.lanes import Lane
from ferrule.gate.stages.policy import facts_of
from ferrule.gate.timeouts import timed_out, within_limit

if TYPE_CHECKING:
    from ferrule.gate.gate import Gate

Args = Sequence[Any]
Kwargs = Mapping[str, Any]

_NOT_IN_THE_INBOX = (
    ", and may have taken effect. It was called outside a run, so it is not in the inbox: "
    "check before you call it again"
)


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
            return _on_a_lane(operation, args, kwargs)
    finally:
        UNRECORDED.reset(token)


async def call_async(gate: Gate, operation: Operation, args: Args, kwargs: Kwargs) -> Any:
    if (call := _admit(gate, operation, args, kwargs)) is None:
        return await gate.call(operation, args, kwargs)
    token = UNRECORDED.set(call)
    try:
        with counted(operation.name):
            return await carry_out(operation, call.arguments)
    finally:
        UNRECORDED.reset(token)


def checked(operation: Operation, args: Args, kwargs: Kwargs) -> dict[str, Any]:
    name, signature = operation.name, operation.signature
    return signature.validate(name, signature.bind(name, args, kwargs))


def carry_out(operation: Operation, arguments: Kwargs) -> Awaitable[Any]:
    args, kwargs = operation.signature.unbind(arguments)
    work: Awaitable[Any] = operation.handler(*args, **kwargs)
    return work if operation.timeout_s is None else within_limit(operation, work, _NOT_IN_THE_INBOX)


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
    name, call = operation.name, UnrecordedCall(gate, operation, checked(operation, args, kwargs))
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


def _on_a_lane(operation: Operation, args: Args, kwargs: Kwargs) -> Any:
    lane = Lane.take()
    try:
        job = block(lane.finished(partial(operation.handler, *args, **kwargs), operation.timeout_s))
    finally:
        lane.give_back()
    if job is None:
        raise timed_out(operation, _NOT_IN_THE_INBOX)
    return job.outcome()
