from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from pydantic_ai import Agent, UsageLimits
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from benchmarks.probes.loops import MAX_TURNS, ROLE, Run, toolset


@asynccontextmanager
async def opened(url: str, tools: int) -> AsyncIterator[Run]:
    model = OpenAIChatModel("scripted", provider=OpenAIProvider(base_url=f"{url}/tools", api_key="none"))
    agent = Agent(model, instructions=ROLE, tools=toolset.functions(tools))

    async def run(task: str) -> object:
        return (await agent.run(task, usage_limits=UsageLimits(request_limit=MAX_TURNS))).output

    yield run
