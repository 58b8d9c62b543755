"""The Predict strategy: one structured reply, asked for again if it does not fit."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ferrule.agents import results
from ferrule.agents.conversation import Conversation
from ferrule.agents.events import Error
from ferrule.agents.prompt import is_object, reply_schema
from ferrule.agents.strategies import PredictConfig
from ferrule.core.errors import InvalidCall
from ferrule.models.contract import LLMResponse
from ferrule.models.reading import arguments_of

if TYPE_CHECKING:
    from ferrule.agents.generation import Generation


async def predict(generation: Generation, config: PredictConfig) -> Any:
    conversation, retries = Conversation(generation), results.Retries(generation, config.max_retries)
    schema = reply_schema(generation)
    try:
        while True:
            reply = await conversation.ask(
                output_schema=schema, max_tokens=config.max_tokens, temperature=config.temperature
            )
            try:
                return _result_in(generation, reply)
            except ValueError as problem:
                conversation.answer_the_rest()
                conversation.add(Error(f"Not accepted: {problem}. Reply again with only the result."))
                retries.spend(str(problem))
    finally:
        conversation.close()


def _result_in(generation: Generation, reply: LLMResponse) -> Any:
    if reply.finish_reason == "length":
        raise InvalidCall(results.CUT_OFF)
    if reply.tool_calls and reply.tool_calls[0].name == "return_result":
        return results.from_arguments(generation, arguments_of(reply.tool_calls[0]))
    return results.from_text(generation, reply.content, wrapped=not is_object(generation.check.schema))
