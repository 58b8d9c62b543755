"""A request under a cap: the most that it can cost is held until what it did cost is known."""

from __future__ import annotations

import os
from dataclasses import replace
from decimal import ROUND_UP, Decimal
from functools import partial

from ferrule.core.bridge import wait
from ferrule.core.errors import ConfigError, FerruleError
from ferrule.gate.call import Call
from ferrule.journal import budgets
from ferrule.journal.budgets import Balance, CapReached, to_dollars, to_units
from ferrule.models.contract import LLMClient, ModelRequest
from ferrule.models.prices import most_it_can_cost
from ferrule.store.writer import Transaction

FIRST_PAUSE_S = 0.005
LONGEST_PAUSE_S = 0.2


class RunHalted(FerruleError):
    """The run was stopped while its request waited for room in the budget."""


class Reservation:
    """One model call's hold on its run's budget."""

    def __init__(self, budget: str) -> None:
        self._budget = budget
        self._id = os.urandom(12).hex()
        self._amount = 0
        self.cost: int | None = 0
        """What the request has cost. None while it may have been billed for an amount that is not known."""

    async def cover(self, call: Call, client: LLMClient, request: ModelRequest) -> ModelRequest:
        """Hold enough for the request, and give it in the form to send, which cannot cost more."""
        request = replace(request, max_tokens=request.max_tokens or client.reply_limit)
        most = most_it_can_cost(client.model, request, call.run.gate.prices)
        if most is None:
            raise ConfigError(
                f"{client.model} has no known price, so a cap on cost cannot be kept. Add "
                f'[prices."{client.model}"] to ferrule.toml, with input and output in dollars per million '
                "tokens (0 for a free model)"
            )
        self._amount = to_units(most)
        call.with_outcome = self.settle
        await self._hold(call)
        return replace(request, on_lost=partial(self._lose, call))

    def settle(self, tx: Transaction) -> None:
        budgets.settle(tx, self._budget, self._id, self.cost)

    async def _lose(self, call: Call, again: bool) -> None:
        """An attempt that broke off is charged in full, and the next one needs a hold of its own."""
        await call.run.gate.journal.db.write(self.settle)
        if again:
            await self._hold(call)

    async def _hold(self, call: Call) -> None:
        """What others hold will mostly come back, so only what is spent is a reason to give up."""
        journal, pause = call.run.gate.journal, FIRST_PAUSE_S
        me, self.cost = journal.owners.me, 0
        while full := await journal.db.write(
            lambda tx: budgets.reserve(tx, self._budget, self._id, me, self._amount)
        ):
            for balance in full:
                if balance.spent + self._amount > balance.cap:
                    raise self._reached(call, balance)
            if await wait(call.run.stopping(call), timeout=pause):
                raise RunHalted(f"run {call.run_id} was stopped")
            if (pause := min(2 * pause, LONGEST_PAUSE_S)) == LONGEST_PAUSE_S:
                await journal.sweep()
        self.cost = None

    def _reached(self, call: Call, balance: Balance) -> CapReached:
        reached = CapReached(
            f"run {call.run_id} reached its cap of {money(to_dollars(balance.cap))}: "
            f"{money(to_dollars(balance.spent))} is spent, and its next request could cost up to "
            f"{money(to_dollars(self._amount))}. Resume it with a higher --max-cost"
        )
        reached.budget = balance.id
        return reached


def money(dollars: Decimal) -> str:
    """Such as `$2.50` or `$0.000125`."""
    whole, _, part = f"{dollars.quantize(Decimal('0.000001'), ROUND_UP):,f}".partition(".")
    return f"${whole}.{part.rstrip('0'):0<2}"
