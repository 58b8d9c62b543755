"""Programs made from a random tree of steps, as a host flow or as the model's code.

Each effect is named after its place in the tree, and carries all that had finished when it was called.
A resume that delivered outcomes in another order would make other calls, or end with another trail.
"""

import asyncio
import random

from ferrule import tool
from tests.never_twice.programs import Program, writer

EFFECTS = ("pay", "post", "wire", "put")
LEAVES = (*EFFECTS, "look", "bounce", "note", "count")

# One text serves both, so that the host and the sandbox are held to the same programs.
INTERPRETER = """
async def play(self, step, place, trail):
    kind, below = step
    if kind in ("each", "gather", "race"):
        steps = [play(self, one, f"{place}.{n}", trail) for n, one in enumerate(below)]
        if kind == "gather":
            await asyncio.gather(*steps)
        elif kind == "race":
            tasks = [asyncio.ensure_future(one) for one in steps]
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            await play(self, ("pay", []), f"{place}.won", trail)
            await asyncio.gather(*tasks)
        else:
            for one in steps:
                await one
        return
    name = f"{place} {','.join(trail)}"
    if kind == "flow":
        await self.branch(["each", below], place)
    elif kind == "count" and on_host:  # the sandbox's `+=` is two messages, so the host could come between
        self.host_total += 1
    elif kind == "count":
        self.total += 1
    elif kind == "bounce":
        try:
            await self.bounce(name)
        except LookupError:
            pass
    elif kind in ("post", "note"):
        getattr(self, kind)(name)
    else:
        await getattr(self, kind)(name)
    trail.append(place)
"""
_interpreter = {"asyncio": asyncio, "on_host": True}
exec(INTERPRETER, _interpreter)


def leaves(step, place="0"):
    """The kind and place of every call that the program must make."""
    kind, below = step
    if kind in LEAVES:
        return [(kind, place)]
    found = [leaf for n, one in enumerate(below) for leaf in leaves(one, f"{place}.{n}")]
    return [*found, ("pay", f"{place}.won")] if kind == "race" else found


def generated(executor, tree, sandboxed, order):
    chance = random.Random(order)

    async def dawdle():
        await asyncio.sleep(chance.choice([0, 0, 0.001, 0.003, 0.008]))

    class Generated(writer(executor)):
        host_total: int = 0

        async def pay(self, name: str) -> str:
            await dawdle()
            receipt = await super().pay(name)
            await dawdle()
            return receipt

        @tool(effect="read")
        async def look(self, name: str) -> str:
            await dawdle()
            return name

        @tool(effect="flow")
        async def branch(self, step: list, place: str) -> str:
            await _interpreter["play"](self, step, place, trail := [])
            return ",".join(trail)

    def fields(agent):
        notes = sorted(note.split(" ")[0] for note in agent.notes)
        return {"total": agent.total + agent.host_total, "notes": notes}

    if not sandboxed:
        return Program(Generated, "branch", (tree, "0"), fields=fields)
    playing = f"{INTERPRETER}\non_host, trail = False, []\nawait play(self, {tree!r}, '0', trail)"
    cells = [playing, "return ','.join(trail)"]
    return Program(Generated, "work", ("task-main",), {"main": cells}, fields=fields)
