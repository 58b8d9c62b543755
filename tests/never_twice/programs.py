"""The programs that the crash matrix kills. Every effect and every bought reply is in the ledger."""

import asyncio
import os
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import ferrule
from ferrule import Agent, CodeActConfig, CodeActStrategy, FakeLLMClient, strategy, tool
from tests.never_twice.ledger import FUSE, Ledger


def receipt_if_done(request):
    name = request.arguments["name"]
    return ("done", f"receipt {name}") if name in Ledger().read("effect") else ("retry",)


def public_fields(agent):
    return {name: repr(value) for name, value in sorted(vars(agent).items()) if not name.startswith("_")}


@dataclass
class Program:
    build: Callable
    method: str
    args: tuple = ()
    cells: dict = field(default_factory=dict)
    """The scripted model's replies, by the word that follows `task-` in the prompt."""
    reply: Callable | None = None
    truth: Callable = receipt_if_done
    """What a person who has read the ledger says of an unknown outcome."""
    fields: Callable = public_fields


def scripted_model(program):
    def respond(request):
        start = max(n for n, each in enumerate(request.messages) if _task_in(each) or n == 0)
        task = _task_in(request.messages[start])
        turn = sum(each.role == "assistant" for each in request.messages[start:])
        told = [each.content for each in request.messages if each.role == "tool"]
        Ledger().happen("reply", f"{task} {turn} after {told}")
        return program.reply(request) if program.reply else program.cells[task][turn]

    return FakeLLMClient(respond=respond)


def _task_in(message):
    found = message.role == "user" and not message.transient and re.search(r"task-(\w+)", message.content)
    return found[1] if found else ""


def effect(name):
    Ledger().happen("effect", name)
    return f"receipt {name}"


class Clerk(Agent):
    """Has one tool of each kind."""

    notes: list[str] = []
    total: int = 0

    async def pay(self, name: str, delay: float = 0) -> str:
        await asyncio.sleep(delay)
        return effect(name)

    def post(self, name: str) -> str:
        return effect(name)

    @tool(approval=True)
    async def wire(self, name: str) -> str:
        return effect(name)

    @tool(approval=True)
    def sign(self, name: str) -> str:
        return effect(name)

    async def bounce(self, name: str) -> str:
        raise LookupError(f"no account {name}")

    async def bundle(self, name: str) -> str:
        """A `once` call that makes another."""
        await self.look(name)
        return effect(name)

    @tool(effect="read")
    async def look(self, name: str, delay: float = 0) -> str:
        await asyncio.sleep(delay)
        return name.upper()

    def note(self, name: str) -> str:
        self.notes.append(name)
        return f"receipt {name}"

    @tool(effect="idempotent")
    async def put(self, name: str) -> str:
        key = ferrule.current_call().idempotency_key
        if [name, key] not in Ledger().read("put"):
            Ledger().happen("put", [name, key])
        return f"receipt {name}"

    def _find(self, key):
        return next((f"receipt {name}" for name, used in Ledger().read("put") if used == key), None)

    @tool(reconcile="_find")
    def book(self, name: str) -> str:
        Ledger().happen("put", [name, ferrule.current_call().idempotency_key])
        return f"receipt {name}"


class Flows(Clerk):
    @tool(effect="flow")
    async def step(self, name: str) -> str:
        self.total += 1
        self.notes.append(await self.pay(f"{name} first"))
        return await self.pay(f"{name} second, after {len(self.notes)}")

    @tool(effect="flow")
    async def nested(self) -> list[str]:
        results = [await self.step("a"), await self.step("a again"), await self.put("put")]
        try:
            await self.bounce("b")
        except LookupError as error:
            results.append(str(error))
        return [*results, self.note("noted"), await self.bundle("bundle"), await self.step(f"{self.total}")]

    @tool(effect="flow")
    def sync_step(self, name: str) -> str:
        self.total += 1
        return self.post(name) + self.note(f"noted {name}")

    @tool(effect="flow")
    def sync(self) -> list[str]:
        return [self.post("a"), self.sync_step("b"), self.book("c"), self.sign("d"), self.sync_step("e")]

    @tool(effect="flow")
    async def gathered(self) -> list[str]:
        async def chain(name, delay):
            return await self.pay(f"{name} after {await self.look(name, delay)}", delay)

        results = await asyncio.gather(
            chain("slow", 0.004), chain("quick", 0), self.put("put"), asyncio.to_thread(self.post, "thread")
        )
        return [*results, await self.pay("last")]

    @tool(effect="flow")
    async def asking(self) -> list[str]:
        results = await asyncio.gather(
            self.pay("free"), self.wire("wired"), self.wire("forbidden"), return_exceptions=True
        )
        return [type(each).__name__ for each in results] + [self.sign("signed"), await self.pay("last")]


@cache
def writer(executor):
    codeact = CodeActStrategy(config=CodeActConfig(executor=executor))

    class Writer(Flows):
        @strategy(codeact)
        async def work(self, task: str) -> str:
            """Do {task}."""
            ...

        @strategy(codeact)
        async def part(self, task: str) -> str:
            """Do the part {task}."""
            ...

    return Writer


def flow(method):
    return lambda executor: Program(Flows, method)


def code(**cells):
    return lambda executor: Program(writer(executor), "work", ("task-main",), cells)


@cache
def shop(executor):
    """The example as it ships. Its refund needs approval, and is reconciled from the shop's own database."""
    sys.path.insert(0, str(Path(__file__).parents[2] / "examples" / "shop"))
    os.environ["SHOP_DATABASE"] = "orders.db"
    import orders
    import stand_in
    import support

    class WatchedShop(orders.Shop):
        def refund(self, order_id, amount, key):
            FUSE.point("before effect")
            receipt = super().refund(order_id, amount, key)
            Ledger().add("effect", repr(receipt))
            FUSE.point("after effect")
            return receipt

    stand_in.announce = lambda: None
    support.Shop = WatchedShop
    strategy(CodeActStrategy(config=CodeActConfig(executor=executor)))(support.Support.handle)
    return Program(
        support.Support,
        "handle",
        ("Order A-1003 leaks. Please refund $60.00.",),
        reply=stand_in.respond,
        truth=None,
        fields=lambda _: repr(orders.Shop().order("A-1003")),
    )


PROGRAMS = {
    "shop": shop,
    "flows": flow("nested"),
    "sync": flow("sync"),
    "gather": flow("gathered"),
    "approvals": flow("asking"),
    "code": code(
        main=[
            "a = await self.pay('a')\nself.total = 5\nself.notes.append(a)\nprint(a)",
            "b = self.post('b ' + a)\nself.total += 1\nawait self.bounce('c')",
            "return a + b + await self.wire('d') + str(self.total)",
        ]
    ),
    "code-gather": code(
        main=[
            "async def chain(name, delay):\n"
            "    return await self.pay(await self.look(name, delay), delay)\n"
            "got = await asyncio.gather(chain('slow', 0.004), chain('quick', 0), self.put('put'))\n"
            "print(got)",
            "return await self.pay(' '.join(got))",
        ]
    ),
    "generations": code(
        main=[
            "a = await self.pay('a')\ninner = await self.part('task-inner')\nprint(inner)",
            "return a + inner + await self.part('task-other') + await self.step('s')",
        ],
        inner=["x = self.post('x')\nself.notes.append(x)", "return x + await self.pay('y')"],
        other=["self.total += 10\nreturn await self.pay('z')"],
    ),
}
