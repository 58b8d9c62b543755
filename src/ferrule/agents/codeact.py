"""The CodeAct strategy: ask the model, run the code it writes, show it the output, until it has a result."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ferrule.agents import results
from ferrule.agents.cells import Cells
from ferrule.agents.conversation import Conversation
from ferrule.agents.events import Error, Feedback, PythonOutput
from ferrule.agents.replies import code_written_in, no_such_tool, unfenced
from ferrule.agents.strategies import CodeActConfig
from ferrule.core.errors import GenerationError, InvalidCall, InvariantError
from ferrule.core.response import message_of
from ferrule.models.contract import LLMResponse, ToolCall, ToolSpec
from ferrule.models.reading import arguments_of, tool_calls_in

if TYPE_CHECKING:
    from ferrule.agents.generation import Generation

TOOLS = (
    ToolSpec(
        "execute_python",
        "Run a cell of Python, and see what it prints.",
        {"type": "object", "properties": {"code": {"type": "string"}}, "required": ["code"]},
    ),
    ToolSpec(
        "return_result",
        "Finish the task with its result.",
        {"type": "object", "properties": {"result": {"description": "As JSON."}}, "required": ["result"]},
    ),
)
_NAMES = tuple(tool.name for tool in TOOLS)


@dataclass(frozen=True, slots=True)
class _Result:
    value: Any


class CodeAct:
    def __init__(self, generation: Generation, config: CodeActConfig) -> None:
        self._generation, self._config = generation, config
        self._retries = results.Retries(generation, config.max_retries)
        self._slips = results.Retries(generation, config.max_retries)
        """Malformed replies in a row. A long task may have many, far apart."""
        self._text_only = 0
        self._cell_failed = False

    async def result(self) -> Any:
        generation, config = self._generation, self._config
        await results.check_preconditions(generation, config.preconditions)
        self._cells = Cells(generation, config)
        self._conversation = conversation = Conversation(generation, TOOLS)
        try:
            while config.max_iterations is None or conversation.turns < config.max_iterations:
                reply = await conversation.ask(max_tokens=config.max_tokens, temperature=config.temperature)
                if result := await self._act_on(reply):
                    return result.value
            raise GenerationError(
                f"{generation.name}: no result after {conversation.turns} turns (max_iterations)"
            )
        finally:
            conversation.close()
            await self._cells.close()

    async def _act_on(self, reply: LLMResponse) -> _Result | None:
        if reply.finish_reason == "length":
            self._refuse(f"{results.CUT_OFF}. Do less in one step", "", self._slips)
        elif reply.tool_calls:
            return await self._call_all(reply.tool_calls, native=True)
        elif written := tool_calls_in(reply.content, _NAMES):
            return await self._call_all(written, native=False)
        elif (code := code_written_in(reply.content)) and (
            "return_result(" in code or not results.prose_reader(self._generation)
        ):
            return await self._execute(code, "")
        else:
            return await self._try_text(reply.content)
        return None

    async def _call_all(self, calls: Sequence[ToolCall], *, native: bool) -> _Result | None:
        self._text_only, self._cell_failed = 0, False
        for call in calls:
            id = call.id if native else ""
            if self._cell_failed:
                self._conversation.add(Error("Not run, because the cell before it failed.", id))
            elif result := await self._call(call, id):
                return result
        return None

    async def _call(self, call: ToolCall, id: str) -> _Result | None:
        try:
            if call.name not in _NAMES:
                raise ValueError(no_such_tool(self._generation, call.name))
            arguments = arguments_of(call)
            if call.name == "execute_python" and not isinstance(arguments.get("code"), str):
                raise ValueError("execute_python takes one argument, code, which is text")
        except ValueError as problem:
            self._refuse(str(problem), id, self._slips)
            return None
        if call.name == "execute_python":
            return await self._execute(unfenced(arguments["code"]), id)
        return await self._offer(lambda: results.from_arguments(self._generation, arguments), id, "")

    async def _execute(self, code: str, id: str) -> _Result | None:
        output = await self._cells.run(code)
        self._text_only, self._cell_failed = 0, output.failed
        self._slips.reset()
        if output.returned:
            generation, cells = self._generation, self._cells
            return await self._offer(
                lambda: results.from_value(generation, cells.value_of(output)), id, output.text
            )
        self._conversation.add(PythonOutput(output.text or "(no output)", id, output.failed, output.media))
        return None

    async def _try_text(self, text: str) -> _Result | None:
        try:
            return await self._accept(results.from_text(self._generation, text))
        except (InvalidCall, InvariantError) as problem:
            self._text_only += 1
            if self._text_only >= self._config.max_consecutive_text_only:
                raise GenerationError(
                    f"{self._generation.name}: the model replied {self._text_only} times with text that is "
                    f"not a result. The last: {message_of(problem)}"
                ) from None
            advice = "Use execute_python to work, and return_result to finish."
            self._conversation.add(Error(f"That text is not the result: {message_of(problem)}. {advice}"))
            return None

    async def _offer(self, read: Callable[[], Any], id: str, printed: str) -> _Result | None:
        try:
            result = await self._accept(read())
        except (InvalidCall, InvariantError) as problem:
            self._refuse(message_of(problem), id, self._retries, printed)
            return None
        self._conversation.add(Feedback(f"{printed}\nThe result was accepted.".lstrip(), id))
        return result

    async def _accept(self, value: Any) -> _Result:
        await results.check_postconditions(self._generation, self._config.postconditions, value)
        return _Result(value)

    def _refuse(self, problem: str, id: str, retries: results.Retries, printed: str = "") -> None:
        self._conversation.add(Error(f"{printed}\nNot accepted: {problem}".lstrip(), id))
        retries.spend(problem)
