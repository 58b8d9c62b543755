"""The project that goes with a stored home. Each home has its own copy, as it was in that version."""

import asyncio
from decimal import Decimal
from pathlib import Path

from pydantic import SecretStr

from ferrule import Agent, TodoManager, tool


def _note(line):
    with Path(__file__).with_name("ledger").open("a", encoding="utf-8") as ledger:
        ledger.write(f"{line}\n")


class Shop(Agent):
    """Settles refunds."""

    def __init__(self):
        super().__init__()
        self.todos = TodoManager()
        self.refunded = []

    @tool(effect="read")
    def order(self, order_id: str) -> dict[str, str]:
        """Look an order up."""
        return {"id": order_id, "item": "Teekanne für 茶", "notes": "long " * 40_000 * (order_id == "large")}

    @tool(approval="args.amount > 50")
    def refund(self, order_id: str, amount: Decimal) -> Decimal:
        """Send money back."""
        _note(f"refunded {order_id}")
        self.refunded.append(order_id)
        return amount

    @tool(approval=True)
    def unlock(self, code: SecretStr) -> None:
        """Open the safe."""
        _note(f"unlocked with {code.get_secret_value()}")

    @tool(timeout_s=0.2)
    async def ship(self, order_id: str) -> str:
        """Hand a parcel to a courier who never answers."""
        _note(f"shipped {order_id}")
        return await asyncio.Future()

    @tool(effect="flow")
    async def dispatch(self, order_id: str) -> str:
        """Ship an order."""
        return await self.ship(order_id)

    async def handle(self, request: str) -> list[str]:
        """Settle the request."""
        ...
