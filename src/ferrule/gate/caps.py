"""Which budget a run spends from. A run that is started inside another spends from that one's too."""

from __future__ import annotations

from ferrule.core.operation import Effect
from ferrule.gate.call import Call
from ferrule.gate.run import Run
from ferrule.journal import budgets, runs
from ferrule.journal.budgets import CapReached, Dollars
from ferrule.store.writer import Transaction


async def set_cap(run: Run, max_cost: Dollars) -> None:
    """Only a caller from outside may move a cap that the run shares. A parent's code adds one of its own."""
    record, cap, outer = run.record, budgets.cap_in(max_cost), run.outer.record.budget if run.outer else None
    if record.budget is None or record.budget == outer:
        record.budget = budgets.inside(outer, record.nonce)
    budget, key, spent = record.budget, record.key, record.cost

    def write(tx: Transaction) -> None:
        budgets.set_cap(tx, budget, cap, spent)
        runs.update(tx, key, budget=budget)

    await run.gate.journal.db.write(write)


async def halt_with_child(call: Call | None, why: BaseException) -> None:
    """A parent whose own budget has run out under its child is capped too. Failing would end it for good."""
    if call is None or call.sheltered or call.operation.effect is Effect.ONCE:
        return
    if isinstance(why, CapReached) and why.budget in budgets.chain(call.run.record.budget):
        call.run.stop("capped", why)
        await call.run.unwind(call)
