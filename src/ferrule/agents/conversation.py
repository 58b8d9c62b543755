"""One generation call's exchange with the model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ferrule.agents.events import Error, Event, LLMOutput, Task, TextDelta
from ferrule.agents.hooks import emit, is_heard
from ferrule.agents.preview import media_in
from ferrule.agents.turn import take_turn
from ferrule.core.secrets import scrub
from ferrule.models.contract import ChatMessage, LLMResponse, ModelRefused, ModelRequest, ToolSpec

if TYPE_CHECKING:
    from ferrule.agents.generation import Generation


class Conversation:
    def __init__(self, generation: Generation, tools: Sequence[ToolSpec] = ()) -> None:
        self._generation, self._tools = generation, tools
        self.turns = 0
        system, task = generation.strategy.opening(generation)
        earlier = () if generation.nested else generation.agent.events.earlier()
        self.messages = [ChatMessage("system", scrub(system)), *map(self._message, earlier)]
        self.add(Task(scrub(task), media_in(generation.variables)))

    def add(self, event: Event) -> None:
        self._generation.add(event)
        self.messages.append(self._message(event))

    async def ask(self, **settings: Any) -> LLMResponse:
        """The next reply. If it was cut off, its tool calls are dropped: half of some code may still run."""
        self.turns += 1
        agent, call_id = self._generation.agent, self._generation.call_id
        if is_heard(agent, TextDelta):
            settings["on_text"] = lambda text: emit(agent, TextDelta(text, call_id=call_id))
        request = ModelRequest(messages=self.messages, tools=self._tools, **settings)
        reply = await take_turn(self._generation, request, self.turns)
        if reply.finish_reason == "refusal":
            said = f": {reply.content}" if reply.content else ""
            raise ModelRefused(f"{self._generation.name}: the model declined to answer{said}")
        if reply.finish_reason == "length":
            self.add(LLMOutput(reply.content or "(cut off)"))
        else:
            self.add(LLMOutput(reply.content, tuple(reply.tool_calls), reply.assistant_message))
        return reply

    def close(self) -> None:
        """Later calls see these events, and providers refuse a tool call that has no result."""
        own = self._generation.events
        last = max((n for n, event in enumerate(own) if isinstance(event, LLMOutput)), default=None)
        if last is not None:
            answered = {getattr(event, "tool_call_id", "") for event in own[last:]}
            for call in getattr(own[last], "tool_calls", ()):
                if call.id not in answered:
                    self.add(Error("Not run: the task had ended.", call.id))

    def _message(self, event: Event) -> ChatMessage:
        return event.message if self._tools else event.as_text()
