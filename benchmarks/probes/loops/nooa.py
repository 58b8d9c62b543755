from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from nooa.unifiedllm import CompletionClient

from benchmarks.probes.loops import Run, toolset


@asynccontextmanager
async def opened(url: str, tools: int) -> AsyncIterator[Run]:
    class Worker(toolset.methods(tools, "nooa")):
        """You carry out jobs."""

        async def work(self, task: str) -> str:
            """Do the task."""
            ...

    llm = CompletionClient(model="openai/scripted", api_base=f"{url}/cells", api_key="none")
    yield lambda task: Worker(llm=llm).work(task)
