import asyncio
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager

from smolagents import CodeAgent, LogLevel, OpenAIServerModel, tool

from benchmarks.probes.loops import MAX_TURNS, ROLE, Run, toolset


@asynccontextmanager
async def opened(url: str, tools: int) -> AsyncIterator[Run]:
    model = OpenAIServerModel("scripted", api_base=f"{url}/blocks", api_key="none")
    given = [tool(function) for function in toolset.functions(tools, "def")]

    def run(task: str) -> object:
        agent = CodeAgent(given, model, instructions=ROLE, max_steps=MAX_TURNS, verbosity_level=LogLevel.OFF)
        return agent.run(task)

    # Its loop is not async, so each run has a thread.
    with ThreadPoolExecutor(max_workers=1000) as threads:
        yield lambda task: asyncio.wrap_future(threads.submit(run, task))
