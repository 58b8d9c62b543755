"""One request to the model, as a recorded call: a resumed run is given the reply again, unpaid."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, NoReturn

from ferrule.agents.spending import Reservation, RunHalted
from ferrule.core.errors import ConfigError, FerruleError, LimitExceeded
from ferrule.core.operation import VERBATIM, Effect, Operation
from ferrule.gate.ambient import current_call
from ferrule.gate.call import Call
from ferrule.journal.budgets import to_units
from ferrule.journal.records import RunStatus
from ferrule.models.contract import LLMClient, LLMResponse, ModelRequest, ModelUnavailable
from ferrule.models.prices import cost_of
from ferrule.store.writer import JournalUnwritable

if TYPE_CHECKING:
    from ferrule.agents.generation import Generation


async def take_turn(generation: Generation, request: ModelRequest, turn: int) -> LLMResponse:
    run = generation.call.run
    reservation = Reservation(run.record.budget) if run.record.budget else None

    async def ask(turn: int) -> LLMResponse:
        call = current_call()
        try:
            _check_limits(call)
            reply = await _buy(call, generation.client(), request, reservation)
        except LimitExceeded as reached:
            await _halt(call, "capped", reached)
        except (ModelUnavailable, ConfigError, RunHalted) as outage:
            await _halt(call, "interrupted", outage)
        return replace(reply, raw_response=None)

    operation = Operation(
        name=generation.model_name(), handler=ask, signature=VERBATIM, effect=Effect.READ, kind="model"
    )
    try:
        reply: LLMResponse = await run.gate.call(operation, (), {"turn": turn})
    except GeneratorExit:
        raise
    except BaseException:
        if reservation:  # a call that halts or is cancelled has no outcome to be settled with
            with suppress(JournalUnwritable):
                await run.gate.journal.db.write(reservation.settle)
        raise
    return reply


async def _buy(call: Call, client: LLMClient, request: ModelRequest, held: Reservation | None) -> LLMResponse:
    run, record = call.run, call.record
    run.record.turns += 1
    try:
        reply = await client.complete(await held.cover(call, client, request) if held else request)
    except FerruleError:
        if held:  # the client has reported any attempt that may have been billed
            held.cost = 0
        raise
    record.input_tokens, record.output_tokens = reply.usage.input_tokens, reply.usage.output_tokens
    cost = cost_of(client.model, reply.usage, run.gate.prices)
    record.cost = None if cost is None else to_units(cost)
    if held:
        held.cost = record.cost
    run.record.tokens += record.input_tokens + record.output_tokens
    return reply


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
