"""The project that the load tests keep busy. Each effect leaves a line in `ledger`, beside this file."""

import asyncio
import os
import tempfile
import time
from pathlib import Path

from ferrule import Agent, ShellTools, tool


def _note(line):
    descriptor = os.open(Path(__file__).with_name("ledger"), os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    os.write(descriptor, f"{line}\n".encode())
    os.close(descriptor)


class Clerk(Agent):
    """Settles tickets."""

    @tool(effect="read")
    def look(self, ticket: str) -> str:
        """Read a ticket."""
        return f"{ticket} " * 200

    def pay(self, ticket: str) -> str:
        """Pay it."""
        _note(f"paid {ticket}")
        return ticket

    @tool(approval=True)
    async def close(self, ticket: str) -> str:
        """Close it for good."""
        _note(f"closed {ticket}")
        return ticket

    @tool(effect="read")
    def fail(self, ticket: str) -> str:
        """Go wrong."""
        raise ValueError(f"no ticket {ticket}")

    @tool(effect="read", timeout_s=0.05)
    def dawdle(self, until: str) -> None:
        """Outlast the timeout on a thread, until that file is removed."""
        while os.path.exists(until):
            time.sleep(0.01)

    @tool(effect="read")
    async def count(self):
        """Count slowly."""
        for number in range(5):
            await asyncio.sleep(0.01)
            yield number

    async def settle(self, ticket: str) -> str:
        """Settle the ticket."""
        ...


class Fitter(Agent):
    """Works in a shell."""

    def __init__(self):
        super().__init__()
        self.shell = ShellTools(tempfile.gettempdir(), network=False)

    @tool(effect="flow")
    async def fit(self, ticket: str) -> str:
        """Leave a child behind, for the end of the run to clear up."""
        return (await self.shell.run(f"sleep 600 & echo {ticket}")).stdout.strip()
