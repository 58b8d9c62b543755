"""One request to the model, as a recorded call: a resumed run is given the reply again, unpaid."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NoReturn, TypeVar

from ferrule.agents.events import LLMComplete
from ferrule.agents.hooks import emit, middleware_of
from ferrule.agents.spending import Reservation, RunHalted
from ferrule.core.errors import ConfigError, FerruleError, LimitExceeded
from ferrule.core.operation import VERBATIM, Effect, Operation
from ferrule.core.tracing import annotate
from ferrule.gate.ambient import current_call
from ferrule.gate.call import Call
from ferrule.journal.budgets import to_units
from ferrule.journal.records import RunStatus
from ferrule.models.contract import LLMClient, LLMResponse, ModelRequest, ModelUnavailable
from ferrule.models.prices import cost_of
from ferrule.store.writer import JournalUnwritable

if TYPE_CHECKING:
    from ferrule.agents.generation import Generation

T = TypeVar("T")


class Turn:
    """A model call that is really being made."""

    def __init__(self, generation: Generation, call: Call, held: Reservation | None) -> None:
        self._generation, self.call, self._held = generation, call, held
        self._sent = False

    async def prepare(self, work: Awaitable[T]) -> T:
        """Nothing has been sent, so the calls that `work` makes may wait for a person or halt the run."""
        self.call.run.settle(self.call)
        self.call.working = False
        return await work

    async def send(self, request: ModelRequest, client: LLMClient | None = None) -> LLMResponse:
        agent = self._generation.agent
        buy = partial(self._buy, client)
        if chain := middleware_of(agent, "llm_call"):
            from ferrule.agents.interception import around_request

            reply = await self.prepare(around_request(chain, agent, request, buy))
        else:
            reply = await buy(request)
        return replace(reply, raw_response=None)

    async def _buy(self, client: LLMClient | None, request: ModelRequest) -> LLMResponse:
        call, held, client = self.call, self._held, client or self._generation.client()
        run, record = call.run, call.record
        if self._sent:  # middleware is trying again
            _check_limits(call)
            if held:
                await run.gate.journal.db.write(held.settle)
        if call not in run.costly:  # it was being prepared
            if run.recording:
                await run.recording.admit_fully(call)
            await run.check(call)
            run.costly.add(call)
        self._sent = call.working = True
        run.record.turns += 1
        try:
            reply = await client.complete(await held.cover(call, client, request) if held else request)
        except FerruleError:
            if held:  # the client has reported any attempt that may have been billed
                held.cost = 0
            raise
        usage, dollars = reply.usage, cost_of(client.model, reply.usage, run.gate.prices)
        cost = None if dollars is None else to_units(dollars)
        annotate(
            {
                "gen_ai.response.finish_reasons": [reply.finish_reason],
                "gen_ai.usage.cache_read.input_tokens": usage.cache_read_tokens,
                "gen_ai.usage.cache_creation.input_tokens": usage.cache_write_tokens,
            }
        )
        record.input_tokens += usage.input_tokens
        record.output_tokens += usage.output_tokens
        record.cost = None if cost is None else cost + (record.cost or 0)
        if held:
            held.cost = cost
        run.record.tokens += usage.input_tokens + usage.output_tokens
        emit(self._generation.agent, LLMComplete(client.model, usage, call_id=self._generation.call_id))
        return reply


async def take_turn(generation: Generation, number: int, make: Callable[[Turn], Awaitable[T]]) -> T:
    run = generation.call.run
    reservation = Reservation(run.record.budget) if run.record.budget else None

    async def ask(turn: int) -> T:
        call = current_call()
        try:
            _check_limits(call)
            return await make(Turn(generation, call, reservation))
        except LimitExceeded as reached:
            await _halt(call, "capped", reached)
        except (ModelUnavailable, ConfigError, RunHalted) as outage:
            await _halt(call, "interrupted", outage)

    operation = Operation(
        name=generation.model_name(), handler=ask, signature=VERBATIM, effect=Effect.READ, kind="model"
    )
    try:
        outcome: T = await run.gate.call(operation, (), {"turn": number})
    except GeneratorExit:
        raise
    except BaseException:
        if reservation:  # a call that halts or is cancelled has no outcome to be settled with
            with suppress(JournalUnwritable):
                await run.gate.journal.db.write(reservation.settle)
        raise
    return outcome


def _check_limits(call: Call) -> None:
    run = call.run
    for what, used, limit in (
        ("turns", run.record.turns, run.limits.turns),
        ("tokens", run.record.tokens, run.limits.tokens),
    ):
        if used >= limit:
            raise LimitExceeded(
                f"run {run.record.id} reached its limit of {limit:,} {what}. "
                f"Raise {what} under [limits] in ferrule.toml, and resume it"
            )


async def _halt(call: Call, status: RunStatus, why: FerruleError) -> NoReturn:
    """Nothing is recorded, so that the run can be resumed. Inside a `once` call it is a plain failure."""
    if call.sheltered:
        raise why
    call.record.status, call.working = "skipped", False
    call.run.stop(status, why)
    call.run.settle(call)
    await call.run.unwind(call)
