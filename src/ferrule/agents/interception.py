"""What `llm_call` and `execute_python` middleware is given. `agent_call` is a stage of the gate."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ferrule.core.errors import ConfigError
from ferrule.gate.stages.middleware import UNSET, Middleware, through
from ferrule.models.contract import ChatMessage, LLMResponse, ModelRequest, ToolCall
from ferrule.models.fake import as_dict

_PARAMS = ("max_tokens", "temperature", "tools", "output_schema")


@dataclass
class LLMCallContext:
    agent: Any
    messages: list[dict[str, Any]]
    """As chat-completions dicts. A change is for this request alone."""
    params: dict[str, Any]
    response: Any = UNSET


@dataclass
class ExecutePythonContext:
    agent: Any
    code: str
    params: Mapping[str, Any]
    result: Any = UNSET
    """It has `text`, which the model is shown, and `failed`. A string will do."""


async def around_request(
    chain: Sequence[Middleware],
    agent: Any,
    request: ModelRequest,
    send: Callable[[ModelRequest], Awaitable[LLMResponse]],
) -> LLMResponse:
    written = [as_dict(message) for message in request.messages]
    # An unchanged message is sent as it was, with its signed reasoning and its cached wire form.
    originals = {(each.role, each.content, *_ids(each)): each for each in request.messages}

    async def last(context: LLMCallContext) -> LLMCallContext:
        if unknown := context.params.keys() - _PARAMS:
            raise ConfigError(f"llm_call middleware: params has {', '.join(_PARAMS)}, not {min(unknown)}")
        messages = [_message(each, originals) for each in context.messages]
        context.response = await send(replace(request, messages=messages, **context.params))
        return context

    context = LLMCallContext(agent, written, {name: getattr(request, name) for name in _PARAMS})
    response = await through(chain, context, last, "llm_call", "response")
    if not isinstance(response, LLMResponse):
        raise ConfigError(f"llm_call middleware: response must be an LLMResponse, got {response!r:.60}")
    return response


def _ids(message: ChatMessage) -> tuple[str, ...]:
    return (message.tool_call_id, *(call.id for call in message.tool_calls))


def _message(written: Any, originals: dict[tuple[str, ...], ChatMessage]) -> ChatMessage:
    try:
        calls = [
            ToolCall(call["id"], call["function"]["name"], call["function"]["arguments"])
            for call in written.get("tool_calls") or ()
        ]
        role, content = written["role"], written.get("content") or ""
        message = ChatMessage(
            role, content, calls, written.get("tool_call_id", ""), media=written.get("media", ())
        )
        original = originals.get((role, content, *_ids(message)))
    except (AttributeError, KeyError, TypeError):
        raise ConfigError(
            "llm_call middleware: each message must be a dict with a role and text content"
        ) from None
    return original if original and as_dict(original) == written else message
