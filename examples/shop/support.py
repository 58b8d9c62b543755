"""A support agent. Its public methods are tools, and a model writes the code for `handle`."""

from decimal import Decimal
from typing import Annotated

from orders import Order, Receipt, Shop
from pydantic import BaseModel, Field
from stand_in import unless_configured

from ferrule import Agent, LLMClient, current_call, tool


class Reply(BaseModel):
    message: str
    refunded: Decimal


class Support(Agent):
    """You answer refund requests for a kitchenware shop."""

    def __init__(self, llm: LLMClient | str | None = None) -> None:
        super().__init__(llm or unless_configured())
        self._shop = Shop()

    @tool(effect="read")
    def order(self, order_id: str) -> Order:
        """Look an order up."""
        return self._shop.order(order_id)

    @tool(approval="args.amount > 50", reconcile="_find_refund")
    def refund(self, order_id: str, amount: Annotated[Decimal, Field(gt=0, decimal_places=2)]) -> Receipt:
        """Send money back to the customer."""
        return self._shop.refund(order_id, amount, current_call().idempotency_key)

    def _find_refund(self, key: str) -> Receipt | None:
        """After a crash in the middle of `refund`, this tells ferrule whether the money went out."""
        return self._shop.receipt(key)

    async def handle(self, request: str) -> Reply:
        """Settle the request and write the reply.

        Look the order up first. Refund the amount that is asked for, or else all that is left of the order.
        If a refund is refused, say why, and do not try another way.
        """
        ...
