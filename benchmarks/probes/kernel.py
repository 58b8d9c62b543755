"""Calls through a tool's proxy, and the boot of many tools."""

from pathlib import Path
from time import perf_counter
from typing import Any

from benchmarks.probes.line import expect
from ferrule import Kernel, Runtime

TOOL = '''
from ferrule import BaseTool, tool

class Adder(BaseTool):
    name = "{name}"

    {kind}def setup(self):
        self._ready = True

    def get_interface_description(self):
        return "Adds."

    def add(self, n: int) -> int:
        """Add one."""
        return n + 1

    async def add_later(self, n: int) -> int:
        """Add one."""
        return n + 1

    @tool(effect="read")
    def join(self, words: list[str], between: str = " ") -> str:
        """Join the words."""
        return between.join(words)
'''


def _write_tools(count: int) -> None:
    for n in range(count):
        (folder := Path("tools", f"adder{n}")).mkdir(parents=True)
        (folder / f"adder{n}_tool.py").write_text(TOOL.format(name=folder.name, kind="async " * (n % 2)))


async def _each(adder: Any, calls: int) -> tuple[float, float]:
    started = perf_counter()
    for n in range(calls):
        expect(adder.add(n), n + 1)
    between = perf_counter()
    for n in range(calls):
        expect(await adder.add_later(n), n + 1)
    return (between - started) / calls, (perf_counter() - between) / calls


async def overhead(calls: int, rounds: int) -> list[dict[str, float]]:
    """Seconds a call, for each round after a first that warms up."""
    _write_tools(1)
    samples = []
    async with Runtime(), Kernel() as kernel:
        [raw], proxy = kernel.container.get_raw_tools(), kernel.container.get("adder0")
        for _ in range(rounds + 1):
            direct, proxied = await _each(raw, calls), await _each(proxy, calls)
            samples.append({"sync": proxied[0] - direct[0], "async": proxied[1] - direct[1]})
        expect(kernel.container.get_metrics()[-1]["method"], "add_later")
    return samples[1:]


async def boot(tools: int) -> float:
    _write_tools(tools)
    async with Runtime():
        started = perf_counter()
        async with Kernel() as kernel:
            seconds = perf_counter() - started
            expect(len(kernel.container.get_raw_tools()), tools)
    return seconds
