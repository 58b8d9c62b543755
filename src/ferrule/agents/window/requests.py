"""What the next model call of a conversation asks for: a reply, or first a summary.

All of this runs inside the recorded call. A resumed run is told by the journal which it was, so it
takes the same course whatever today's history and context would have led to.
"""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ferrule.agents.events import Summary, TextDelta
from ferrule.agents.hooks import emit, is_heard
from ferrule.agents.window import rendering, summaries
from ferrule.agents.window.blocks import blocks_of
from ferrule.agents.window.summaries import Plan, TokenBudgetConfig, TokenBudgetSummarizer
from ferrule.core.secrets import scrub
from ferrule.models.contract import ChatMessage, ContextOverflow, LLMResponse, ModelRequest, ToolSpec

if TYPE_CHECKING:
    from ferrule.agents.generation import Generation
    from ferrule.agents.turn import Turn

log = logging.getLogger("ferrule")

MAX_OVERFLOWS = 24
CHARS_PER_TOKEN = 4
_LEAST_TOKENS = 300
"""A transcript this short is not the reason for an overflow."""


class PromptTooLarge(ContextOverflow):
    """There is nothing left to summarise, and the request still does not fit."""


class Requests:
    def __init__(self, generation: Generation, system: str, tools: Sequence[ToolSpec]) -> None:
        self._generation, self._system, self._tools = generation, system, tools
        self._opening = ChatMessage("system", system)
        settings = generation.agent._ferrule_settings
        self._last = settings.event_query.limit if settings.event_query else None
        block_tokens, event_tokens = (
            settings.truncation.max_context_tokens,
            settings.truncation.max_event_tokens,
        )
        self._block_room = block_tokens and block_tokens * CHARS_PER_TOKEN
        self._budget = (
            [TokenBudgetSummarizer(TokenBudgetConfig(max_tokens=event_tokens))] if event_tokens else []
        )
        self.begin(0)

    def begin(self, number: int) -> None:
        """Start a turn, which may take several model calls."""
        self._number = number
        self._blocks: list[rendering.Block] | None = None
        self._overflows = self._halvings = 0
        self._must_shrink = self._summarised = self._summarising = False

    def overflowed(self) -> None:
        self._overflows += 1
        self._halvings += self._summarising
        self._must_shrink = True

    def summarised(self) -> None:
        self._must_shrink, self._summarised = False, True

    async def make(self, turn: Turn, settings: dict[str, Any]) -> LLMResponse | Summary:
        agent, self._summarising = self._generation.agent, False
        if turn.call.resumed:  # its blocks had made calls, which are still to be claimed
            await self._evaluate(turn)
        if plan := self._shrinking() if self._must_shrink else self._planned():
            return await self._summarise(turn, plan)
        await self._evaluate(turn)
        request = ModelRequest(messages=self.messages(self._blocks or ()), tools=self._tools, **settings)
        if is_heard(agent, TextDelta):
            id = self._generation.call_id
            request = replace(request, on_text=lambda text: emit(agent, TextDelta(text, call_id=id)))
        return await turn.send(request)

    def messages(self, blocks: Sequence[rendering.Block]) -> list[ChatMessage]:
        prefix, rest = rendering.render(self._generation.agent, blocks, self._block_room)
        if (system := f"{self._system}\n\n{prefix}" if prefix else self._system) != self._opening.content:
            self._opening = ChatMessage("system", system)
        history = self._generation.episode.transcript.messages(tools=bool(self._tools), last=self._last)
        return [self._opening, *history, *([ChatMessage("user", rest, transient=True)] if rest else ())]

    async def _evaluate(self, turn: Turn) -> None:
        if self._blocks is None and blocks_of(self._generation.agent):
            self._blocks = await turn.prepare(rendering.evaluate(self._generation.agent))

    def _planned(self) -> Plan | None:
        if self._summarised:
            return None
        transcript, own = self._generation.episode.transcript, self._generation.agent._ferrule_summarizers
        return next(
            filter(None, (each.plan(transcript, self._number) for each in (*own, *self._budget))), None
        )

    def _shrinking(self) -> Plan | None:
        """None if it is the blocks that have been cut."""
        generation, transcript = self._generation, self._generation.episode.transcript
        blocks = sum(len(block.text) for block in self._blocks or ())
        blocks = min(blocks, self._block_room or blocks)
        if (
            self._overflows > MAX_OVERFLOWS
            or max(blocks // CHARS_PER_TOKEN, transcript.tokens) < _LEAST_TOKENS
        ):
            raise PromptTooLarge(
                f"{generation.name}: the request does not fit the window of {generation.model_name()}, "
                f"even with the history summarised. The system prompt has {len(self._system):,} characters: "
                "shorten the class docstring, lower max_tokens, or use a model with a larger window"
            )
        if blocks > transcript.tokens * CHARS_PER_TOKEN:
            self._block_room = blocks // 2
            return None
        return summaries.after_overflow(transcript, self._halvings)

    async def _summarise(self, turn: Turn, plan: Plan) -> Summary:
        transcript, self._summarising = self._generation.episode.transcript, True
        room = transcript.tokens * CHARS_PER_TOKEN // 2 if self._must_shrink else summaries.MAX_SOURCE_CHARS
        reply = await turn.send(plan.request(transcript, room, self._halvings), plan.llm)
        if plan.task_chars is not None:
            log.warning("%s: the task does not fit the model's context, and was cut", self._generation.name)
        return plan.summary("" if reply.finish_reason == "refusal" else scrub(reply.content))
