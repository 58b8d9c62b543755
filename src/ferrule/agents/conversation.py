"""One generation call's exchange with the model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ferrule.agents.events import AfterTurn, BeforeTurn, Error, Event, LLMOutput, Reasoning, Summary, Task
from ferrule.agents.hooks import emit
from ferrule.agents.preview import media_in
from ferrule.agents.turn import take_turn
from ferrule.agents.window.requests import PromptTooLarge, Requests
from ferrule.core.secrets import scrub
from ferrule.models.contract import ContextOverflow, LLMResponse, ModelRefused, ToolSpec

if TYPE_CHECKING:
    from ferrule.agents.generation import Generation


class Conversation:
    def __init__(self, generation: Generation, tools: Sequence[ToolSpec] = ()) -> None:
        self._generation = generation
        self.turns = 0
        system, task = generation.strategy.opening(generation)
        self.requests = Requests(generation, scrub(system), tools)
        self.add(Task(scrub(task), media_in(generation.variables)))

    def add(self, event: Event) -> None:
        self._generation.add(event)

    async def ask(self, **settings: Any) -> LLMResponse:
        """The next reply. If it was cut off, its tool calls are dropped: half of some code may still run."""
        generation = self._generation
        self._end_turn(final=False)
        self.turns += 1
        emit(generation.agent, BeforeTurn(generation.method_name, self.turns, call_id=generation.call_id))
        reply = await self._reply(settings)
        if reply.finish_reason == "refusal":
            said = f": {reply.content}" if reply.content else ""
            raise ModelRefused(f"{generation.name}: the model declined to answer{said}")
        if reply.reasoning:
            self.add(Reasoning(reply.reasoning))
        if reply.finish_reason == "length":
            self.add(LLMOutput(reply.content or "(cut off)"))
        else:
            self.add(LLMOutput(reply.content, tuple(reply.tool_calls), reply.assistant_message))
        return reply

    def answer_the_rest(self) -> None:
        """Later requests hold these events, and providers refuse a tool call that has no result."""
        for id in list(self._generation.episode.transcript.unanswered):
            self.add(Error("Not run: the task had ended.", id))

    def close(self) -> None:
        self.answer_the_rest()
        self._end_turn(final=True)

    async def _reply(self, settings: dict[str, Any]) -> LLMResponse:
        requests = self.requests
        requests.begin(self.turns)
        while True:
            try:
                outcome = await take_turn(
                    self._generation, self.turns, lambda turn: requests.make(turn, settings)
                )
            except PromptTooLarge:
                raise
            except ContextOverflow:
                requests.overflowed()
                continue
            if not isinstance(outcome, Summary):
                return outcome
            self.add(outcome)
            requests.summarised()

    def _end_turn(self, *, final: bool) -> None:
        generation = self._generation
        if self.turns:
            emit(
                generation.agent,
                AfterTurn(generation.method_name, self.turns, final, call_id=generation.call_id),
            )
