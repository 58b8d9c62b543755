"""The three operations. Their descriptions are all that a client is told, and must stay under 4 KB."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from ferrule.agents.cells import Cells
from ferrule.agents.preview import clip
from ferrule.agents.replies import unfenced
from ferrule.agents.strategies import CodeActConfig
from ferrule.catalog.marks import tool
from ferrule.catalog.python import function_operation
from ferrule.core.errors import NotFound, ToolFailed
from ferrule.core.operation import Operation
from ferrule.gate.ambient import current_call
from ferrule.gate.call import Call
from ferrule.runtime.code_mode.executed import MAX_ANSWER_CHARS, Executed, answer_for
from ferrule.runtime.code_mode.script import Script
from ferrule.runtime.code_mode.stubs import Stubs
from ferrule.runtime.delegation.profile import does_work
from ferrule.sandbox import executor_for

if TYPE_CHECKING:
    from ferrule.runtime.access.access import Access
    from ferrule.runtime.runtime import Runtime

MAX_CODE_CHARS = 100_000
_KEPT = 32

_SUBSET = """
This is a subset of Python: no yield, async with, super() or dir(), and only common standard modules."""


def operations(runtime: Runtime) -> list[Operation]:
    own = CodeMode(runtime)
    search, describe = (function_operation(each, each.__name__) for each in (own.search, own.describe))
    execute = function_operation(own.execute, "execute", own)
    subset = _SUBSET * (executor_for(runtime.project.sandbox.executor, True) == "monty")
    return [search, describe, replace(execute, description=execute.description + subset)]


class CodeMode:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._kept: dict[tuple[str, bool], tuple[Sequence[Operation], Stubs]] = {}
        """The latest listing of each token, at `/mcp-agent` or not. Tokens that are alike share one."""

    @tool(effect="read")
    async def search(
        self,
        query: Annotated[str, Field(max_length=2000)] = "",
        limit: Annotated[int, Field(ge=1, le=50)] = 10,
    ) -> str:
        """Find tools by what they do. Start here: many tools exist, and they are called only through execute.

        Gives one line for each, best first, written as code calls it. Search once for each step of your
        task, in plain words such as "create a calendar event". With no query, it lists the groups of tools.
        """
        stubs = await self._stubs()
        if not query.strip():
            return stubs.index()
        found = await self._runtime.retrieval.tools.search(stubs.operations, query, limit)
        return "\n".join(map(stubs.line, found)) or f"No tool matches. Try other words. {stubs.index()}"

    @tool(effect="read")
    async def describe(self, names: Annotated[list[str], Field(min_length=1, max_length=20)] | str) -> str:
        """Get tools' full documentation: each parameter, and what they return. Read it before a first call.

        Args:
            names: As search shows them, such as ["tools.github.create_issue"], or names of groups.
        """
        pages, missing = (await self._stubs()).pages([names] if isinstance(names, str) else names)
        if not pages:
            raise NotFound("\n".join([*missing, "Use search to find a tool."]))
        return clip("\n\n".join([*(f"# {each}" for each in missing), *pages]), MAX_ANSWER_CHARS)

    @tool(effect="flow")
    async def execute(self, code: Annotated[str, Field(min_length=1, max_length=MAX_CODE_CHARS)]) -> Executed:
        """Run Python that calls the tools which search finds. For example:

            issues = await tools.tracker.list_issues(state="open")
            return [i["title"] for i in issues if i["votes"] > 3]

        `tools` is defined already. Await every call; asyncio.gather runs several at once. Results are plain
        JSON values or text, and a failed call raises. You get back only what you print (`output`) and return
        (`result`), images included, so chain calls and filter in the code. It has no network or files of its
        own, and no variable lasts to the next execute.

        Tools act on the real world. If a call needs a person's approval, the answer says so: tell the user,
        and once they have decided send exactly the same code again. It carries on where it stopped, and
        repeats nothing. Do the same after a lost connection. Changed code, or code whose answer you have
        had, runs from the start, so leave out the calls that took effect.
        """
        sandbox, runtime = self._runtime.project.sandbox, self._runtime
        config = CodeActConfig(
            executor=sandbox.executor, cell_timeout=sandbox.timeout_s, memory_mb=sandbox.memory_mb
        )
        cells = Cells(Script(current_call(), (await self._stubs()).groups, runtime.for_call), config)
        try:
            output = await cells.run(unfenced(code))
            if output.failed:
                raise ToolFailed(output.text)
            cells.value_of(output)  # checks what the sandbox sent
            return answer_for(output)
        finally:
            await cells.close()

    def __ferrule_narrow__(self, call: Call) -> Sequence[Callable[[Call], None]]:
        """Code that is already running stops having tools when its token expires."""
        access = self._runtime.access(call.principal)
        return [lambda _: access.check()]

    def __ferrule_save__(self) -> None:
        """Nothing: it serves every caller."""

    async def _stubs(self) -> Stubs:
        access: Access = self._runtime.access(current_call().principal).inner
        found = await access.operations()
        key = _, narrow = access.principal.token, access.principal.front == "mcp-agent"
        alike = (each for (_, its), each in list(self._kept.items()) if its == narrow and each[0] is found)
        kept = next(alike, None) or (found, Stubs([*filter(does_work, found)] if narrow else found))
        self._kept.pop(key, None)
        self._kept[key] = kept
        if len(self._kept) > _KEPT:
            del self._kept[next(iter(self._kept))]
        return kept[1]
