"""The agent behind the service. Each request gets one of its own."""

import os
import re
from decimal import Decimal
from pathlib import Path
from typing import Annotated

from pydantic import Field

from ferrule import Agent, FakeLLMClient, ModelRequest, current_call, tool

LEDGER = Path(os.environ.get("DESK_LEDGER") or Path(__file__).with_name("ledger.txt"))


class Desk(Agent):
    """You settle expense claims."""

    @tool(approval="args.amount > 100")
    def pay(self, amount: Annotated[Decimal, Field(gt=0, decimal_places=2)]) -> str:
        """Pay the person who made the claim."""
        call = current_call()
        with LEDGER.open("a") as ledger:
            ledger.write(f"{call.principal.tenant} {call.run_id} {amount}\n")
        return f"Paid ${amount}."

    async def settle(self, claim: str) -> str:
        """Pay what the claim asks for, and say in one sentence what happened."""
        ...


def scripted_model() -> FakeLLMClient:
    """Stands in for a language model. It understands nothing: it pays the first amount in the claim."""

    def respond(request: ModelRequest) -> str:
        if any(message.is_error for message in request.messages):
            return "return_result('The claim was not paid.')"
        if amount := re.search(r"claim = .*?\$(\d+(\.\d\d)?)", "".join(m.content for m in request.messages)):
            return f"return_result(self.pay('{amount[1]}'))"
        return "return_result('The claim names no amount.')"

    return FakeLLMClient(respond=respond)
