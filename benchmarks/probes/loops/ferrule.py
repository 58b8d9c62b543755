from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from benchmarks.probes.loops import Run, toolset
from ferrule import Runtime, get_llm_client


@asynccontextmanager
async def opened(url: str, tools: int) -> AsyncIterator[Run]:
    class Worker(toolset.methods(tools, "ferrule")):
        """You carry out jobs."""

        async def work(self, task: str) -> str:
            """Do the task."""
            ...

    async with Runtime(model=get_llm_client("openai/scripted", base_url=f"{url}/cells", api_key="none")):
        yield lambda task: Worker().work(task)
