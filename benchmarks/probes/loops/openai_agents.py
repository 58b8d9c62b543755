from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool
from openai import AsyncOpenAI

from benchmarks.probes.loops import MAX_TURNS, ROLE, Run, toolset


@asynccontextmanager
async def opened(url: str, tools: int) -> AsyncIterator[Run]:
    async with AsyncOpenAI(base_url=f"{url}/tools", api_key="none") as client:
        agent = Agent(
            name="worker",
            instructions=ROLE,
            model=OpenAIChatCompletionsModel("scripted", client),
            tools=[function_tool(function) for function in toolset.functions(tools)],
        )

        async def run(task: str) -> object:
            return (await Runner.run(agent, task, max_turns=MAX_TURNS)).final_output

        yield run
