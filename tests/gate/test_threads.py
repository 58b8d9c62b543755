import asyncio
import contextvars
import sqlite3
import threading

import pytest

import ferrule
from ferrule import Agent, TimedOut, tool

REQUEST = contextvars.ContextVar("request")


class Meeting(Agent):
    def __init__(self):
        self._arrived, self._go = threading.Semaphore(0), threading.Event()

    def attend(self, who: str) -> bool:
        self._arrived.release()
        return self._go.wait(60)

    @tool(effect="read", timeout_s=0.05)
    def overrun(self) -> bool:
        return self._go.wait(60)

    @tool(effect="read", timeout_s=0.05)
    async def overrun_async(self) -> None:
        await asyncio.sleep(60)

    @tool(effect="read")
    async def ping(self) -> str:
        return "pong"


class Books(Agent):
    def __init__(self):
        self._db = sqlite3.connect(":memory:")
        self._db.execute("CREATE TABLE lines (n)")

    def add(self, n: int) -> int:
        self._db.execute("INSERT INTO lines VALUES (?)", (n,))
        return self.count()

    @tool(effect="read")
    def count(self) -> int:
        return self._db.execute("SELECT count(*) FROM lines").fetchone()[0]

    @tool(effect="flow")
    async def fill(self) -> list[int]:
        return [self.add(1), await asyncio.to_thread(self.add, 2)]

    async def write_up(self) -> int:
        """Add two lines."""
        ...


async def test_r22_blocking_tools_run_side_by_side_and_the_loop_goes_on(runtime):
    meeting = Meeting()
    runtime.catalog.add_object(meeting)
    calls = [asyncio.create_task(runtime.call("meeting.attend", {"who": who})) for who in "ab"]
    for _ in calls:
        assert await asyncio.to_thread(meeting._arrived.acquire, timeout=60)
    assert await runtime.call("meeting.ping") == "pong"
    assert not any(call.done() for call in calls)
    meeting._go.set()
    assert await asyncio.gather(*calls) == [True, True]


async def test_tools_see_the_callers_context_and_run_where_they_should(runtime):
    class Where(Agent):
        def off(self):
            return REQUEST.get(), threading.get_ident()

        @tool(inline=True)
        def inline(self):
            return REQUEST.get(), threading.get_ident()

        async def on(self):
            return REQUEST.get(), threading.get_ident()

    REQUEST.set("r-1")
    here, agent = ("r-1", threading.get_ident()), Where()
    assert await ferrule.run(agent.on) == here
    assert await ferrule.run(agent.inline) == here
    request, thread = await ferrule.run(agent.off)
    assert (request, thread != here[1]) == ("r-1", True)


async def test_a_runs_agent_is_built_on_the_thread_that_runs_its_sync_tools(runtime):
    assert await runtime.start(Books, "fill").result() == [1, 2]


async def test_a_connection_on_an_agent_built_by_hand_works_from_model_code(runtime):
    books = Books()
    books.llm = ferrule.FakeLLMClient(["self.add(1)\nreturn self.add(2)"])
    assert await books.write_up() == 2


@pytest.mark.parametrize("name", ["overrun", "overrun_async"])
async def test_a_read_that_takes_too_long_times_out(runtime, name):
    meeting = Meeting()
    with pytest.raises(TimedOut, match=rf"meeting\.{name} took longer than its limit of 0\.05 s"):
        await ferrule.run(getattr(meeting, name))
    meeting._go.set()


def test_sync_code_with_no_loop_goes_through_the_gate_too(runtime):
    books = Books()
    assert books.add("3") == 1
    [run] = asyncio.run(runtime.runs())
    calls = asyncio.run(runtime.show(run.id)).calls
    assert [(call.name, call.arguments) for call in calls] == [("books.add", {"n": 3}), ("books.count", {})]


def test_a_sync_tool_may_start_a_loop_of_its_own(runtime):
    class Bridge(Meeting):
        def fetch(self) -> str:
            return asyncio.run(self.ping())

    assert Bridge().fetch() == "pong"
    assert asyncio.run(ferrule.run(Bridge().fetch)) == "pong"


def test_many_threads_record_every_call(runtime):
    class Echo(Agent):
        def say(self, n: int) -> int:
            return n

    echo, said = Echo(), []
    threads = [
        threading.Thread(target=lambda t=t: said.extend(echo.say(t * 20 + n) for n in range(20)))
        for t in range(8)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    recorded = asyncio.run(runtime.runs(limit=1000))
    assert sorted(said) == sorted(run.result for run in recorded) == list(range(160))
