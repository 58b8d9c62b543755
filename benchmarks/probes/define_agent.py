# ruff: noqa: E402
"""Prints the seconds that it takes to import ferrule and define an agent."""

from time import perf_counter

started = perf_counter()

from decimal import Decimal

from pydantic import BaseModel

from ferrule import Agent, tool


class Order(BaseModel):
    id: str
    total: Decimal


class Support(Agent):
    """Answers refund requests for the shop."""

    @tool(effect="read")
    def order(self, order_id: str) -> Order:
        """Look an order up."""
        return Order(id=order_id, total=Decimal(80))

    @tool(approval="args.amount > 50")
    def refund(self, order_id: str, amount: Decimal) -> str:
        """Send money back to the customer."""
        return f"{amount} for {order_id}"

    async def handle(self, request: str) -> str:  # type: ignore[empty-body]
        """Settle the request and write the reply."""
        ...


took = perf_counter() - started
assert Support().order("A-1").total == 80
print(took)
