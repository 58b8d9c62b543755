"""An agent's `agent_call` middleware. It sees validated arguments, and policy sees what it makes of them."""

from __future__ import annotations

import asyncio
import queue
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

from ferrule.core.bridge import blocking
from ferrule.core.errors import OutcomeUnknown, ToolFailed
from ferrule.core.operation import Effect
from ferrule.core.plain import fingerprint
from ferrule.core.response import describe
from ferrule.gate.ambient import CALL
from ferrule.gate.call import Call, Proceed
from ferrule.gate.lanes import Lane
from ferrule.gate.run import Released
from ferrule.gate.stages.validate import encode, stored

Next: TypeAlias = Callable[[Any], Awaitable[Any]]
Middleware: TypeAlias = Callable[[Any, Next], Awaitable[Any]]

UNSET: Any = type("Unset", (), {"__repr__": lambda _: "<not set>"})()


@dataclass
class AgentCallContext:
    agent: Any
    method_name: str
    args: Sequence[Any]
    kwargs: dict[str, Any]
    """What was passed by name, and the defaults."""
    result: Any = UNSET


def middleware(call: Call, proceed: Proceed) -> Awaitable[Any]:
    chain = call.middleware
    return _Intercepted(call, proceed).result(chain) if chain else proceed(call)


async def through(chain: Sequence[Middleware], context: Any, last: Next, kind: str, output: str) -> Any:
    """Run `last` inside each middleware of the chain, the first outermost, and give the context's output."""

    async def enter(at: int, context: Any) -> Any:
        if at == len(chain):
            return await last(context)
        context = await chain[at](context, partial(enter, at + 1)) or context
        if getattr(context, output, UNSET) is UNSET:
            name = getattr(chain[at], "__name__", "middleware")
            raise RuntimeError(f"{kind} middleware {name} must `return await nxt(ctx)`, or set ctx.{output}")
        return context

    return getattr(await enter(0, context), output)


class _Intercepted:
    def __init__(self, call: Call, proceed: Proceed) -> None:
        self._call, self._proceed = call, proceed
        self._validated = dict(call.arguments)
        self._prints = {name: self._print(value) for name, value in call.arguments.items()}
        self._once = call.operation.effect is Effect.ONCE
        self._entered = self._succeeded = False
        self._unstoppable: BaseException | None = None
        """What middleware may not turn into a result or a plain failure, which would invite a retry."""

    async def result(self, chain: Sequence[Middleware]) -> Any:
        call = self._call
        context = self._context()
        whole = partial(through, chain, context, kind="agent_call", output="result")
        # Its calls are this call's own, so a replay that answers this one has no more to look for.
        token, call.working = CALL.set(call), True
        value, failure = None, None
        try:
            value = await (_beside(whole, self._last) if blocking() else whole(self._last))
        except Exception as error:
            failure = error
        finally:
            call.working = False
            CALL.reset(token)
        if self._unstoppable:
            raise self._unstoppable
        if not self._entered and call.resumed and self._once:  # it has started: too late to block it
            return (await self._last(context)).result
        if (
            failure
            and self._succeeded
            and self._once
            and call.parent
            and call.parent.operation.kind == "cell"
        ):
            raise ToolFailed(f"{call.name} did run, but its result was withheld: {describe(failure)}")
        if failure:
            raise failure
        return value

    def _context(self) -> AgentCallContext:
        call = self._call
        args, kwargs = call.operation.signature.unbind(call.arguments)
        named = dict(kwargs)
        first = [name for name in call.supplied if name in named][: max(call.positional - len(args), 0)]
        positional = (*args, *map(named.pop, first))
        return AgentCallContext(call.operation.owner, call.name.rpartition(".")[2], positional, named)

    async def _last(self, context: AgentCallContext) -> AgentCallContext:
        call = self._call
        if self._entered and call.operation.effect not in (Effect.READ, Effect.IDEMPOTENT):
            raise RuntimeError(f"middleware called nxt again for {call.name}, which is not safe to repeat")
        self._settle_arguments(context)
        self._entered, call.working = True, False
        try:
            if call.run.recording and call.operation.effect is Effect.ONCE:
                await call.run.recording.admit_fully(call)
            context.result = await self._proceed(call)
        except (Released, OutcomeUnknown) as error:
            self._unstoppable = error
            raise
        except asyncio.CancelledError as error:
            if self._once and call.record.status in ("running", "unknown"):
                self._unstoppable = error
            raise
        finally:
            call.working = True
        self._succeeded = True
        return context

    def _settle_arguments(self, context: AgentCallContext) -> None:
        call, signature = self._call, self._call.operation.signature
        values = call.run.values
        if call.started_with and call.operation.effect in (Effect.ONCE, Effect.IDEMPOTENT):
            # Policy is not asked again about a call that has started, so it goes on as it began.
            lost, given = values.lost, values.read_result(call.started_with)
            if values.lost == lost and given.keys() == self._validated.keys():
                call.arguments = given
                return self._record()
        given = signature.bind(call.name, context.args, context.kwargs)
        same = {name for name, value in given.items() if self._is_unchanged(name, value)}
        call.arguments = dict(self._validated)
        if len(same) < max(len(given), len(self._validated)):
            # A validator need not accept its own output, so it is given what the caller gave.
            changed = {name: value for name, value in given.items() if name not in same}
            supplied = {name: value for name, value in call.supplied.items() if name in same}
            call.arguments = signature.validate(call.name, supplied | changed)
            call.arguments |= {name: self._validated[name] for name in same}
        self._record()

    def _record(self) -> None:
        call = self._call
        call.encoded = encode(call, call.arguments)
        call.record.arguments = stored(call, call.encoded)

    def _is_unchanged(self, name: str, value: Any) -> bool:
        return value is self._validated.get(name, UNSET) and self._print(value) == self._prints[name]

    def _print(self, value: Any) -> tuple[str, str]:
        return fingerprint(encode(self._call, {"": value}))


async def _beside(whole: Callable[[Next], Coroutine[Any, Any, Any]], last: Next) -> Any:
    """A sync caller holds this thread, and perhaps its loop, so the middleware gets a loop on another.

    The rest of the gate is handed back, so that the tool runs where it would have without middleware.
    """
    requests: queue.SimpleQueue[tuple[Any, Future[Any]] | None] = queue.SimpleQueue()

    async def hand_back(context: Any) -> Any:
        answer: Future[BaseException | None] = Future()
        requests.put((context, answer))
        if error := await asyncio.shield(asyncio.wrap_future(answer)):
            raise error
        return context

    async def outcome() -> tuple[Any, BaseException | None]:
        try:
            return await whole(hand_back), None
        except BaseException as error:
            return None, error

    ended: Future[tuple[Any, BaseException | None]] = Future()
    ended.add_done_callback(lambda _: requests.put(None))

    def run() -> None:
        try:
            ended.set_result(asyncio.run(outcome()))
        except BaseException as error:
            ended.set_result((None, error))

    lane = Lane.take()
    lane.blocked = True
    try:
        lane.submit(run)
        while request := requests.get():
            try:
                await last(request[0])
                request[1].set_result(None)
            except BaseException as error:
                request[1].set_result(error)
        lane.blocked = False
    finally:
        lane.give_back()
    value, failure = ended.result()
    if failure:
        raise failure
    return value
