"""A project's code for the command's tests, which copy it. Its ledger is a file beside it."""

import asyncio
import os
import subprocess
import time
from decimal import Decimal
from pathlib import Path
from typing import Any

from pydantic import SecretStr

from ferrule import Agent, tool

HERE = Path(__file__).parent


def _enter(line):
    with (HERE / "ledger").open("a") as ledger:
        print(line, file=ledger)


class Bank(Agent):
    """Pays people."""

    @tool(approval="args.amount > 50")
    def pay(self, amount: Decimal, memo: str = "") -> str:
        """Send money out."""
        _enter(f"paid {amount}")
        return f"paid {amount}"

    def wire(self) -> str:
        """Hangs for as long as the file `hold` exists."""
        _enter("wired")
        while (HERE / "hold").exists():
            time.sleep(0.02)
        return "wired"

    @tool(effect="read", approval=True)
    def balance(self) -> int:
        """Look the balance up."""
        return 7

    @tool(effect="read")
    def echo(self, value: Any = None, rate: float = 0, key: SecretStr | None = None) -> Any:
        return {"value": value, "rate": rate, "key": key}

    @tool(effect="read")
    def noisy(self) -> str:
        print("from print")
        os.write(1, b"from the descriptor\n")
        subprocess.run(["echo", "from a child"], check=True)
        return "quiet"

    def broken(self) -> None:
        raise KeyError("no such account")

    @tool(effect="flow")
    async def payroll(self, amounts: list[Decimal]) -> list[str]:
        return [await asyncio.to_thread(self.pay, amount) for amount in amounts]

    async def work(self, task: str = "") -> str:
        """Do the task."""
        ...
