"""A scripted model, for tests and examples."""

from __future__ import annotations

import inspect
import json
import threading
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, Self, TypeAlias

from ferrule.core.errors import ConfigError, GenerationError
from ferrule.models.contract import ChatMessage, LLMClient, LLMResponse, ModelRequest, ToolCall
from ferrule.models.reading import with_unique_ids

Scripted: TypeAlias = LLMResponse | str


class FakeLLMClient(LLMClient):
    """Gives the replies that it was scripted with. A string is code for `execute_python`.

    `scripted_responses` are used once each, in order. `respond` works each reply out from the
    request instead, so it also serves concurrent runs and runs that resume in another process.
    """

    model = "scripted/fake"

    def __init__(
        self,
        scripted_responses: Iterable[Scripted] | None = None,
        *,
        respond: Callable[[ModelRequest], Scripted | Awaitable[Scripted]] | None = None,
    ) -> None:
        if scripted_responses is not None and respond is not None:
            raise ConfigError("FakeLLMClient takes scripted_responses or respond, not both")
        if isinstance(scripted_responses, str):
            raise ConfigError("FakeLLMClient: the script must be a list of replies, got one string")
        self._script = list(scripted_responses or ())
        self._respond = respond
        self._lock = threading.Lock()
        self.call_count = 0
        self.last_request: ModelRequest | None = None

    @classmethod
    def simple_message(cls, message: str) -> Self:
        return cls([LLMResponse(content=message)])

    @classmethod
    def with_tool_call(cls, tool_name: str, tool_args: Mapping[str, Any]) -> Self:
        return cls([_calling(tool_name, tool_args)])

    @classmethod
    def with_code_responses(cls, code: Iterable[str]) -> Self:
        return cls(code)

    @property
    def last_messages(self) -> list[dict[str, Any]]:
        """The last request's messages, as chat-completions dicts."""
        return [as_dict(message) for message in self.last_request.messages] if self.last_request else []

    async def complete(self, request: ModelRequest) -> LLMResponse:
        with self._lock:
            position = self.call_count
            self.call_count += 1
            # The caller may go on appending to the list that it sent.
            self.last_request = replace(request, messages=tuple(request.messages))
        reply = self._respond(request) if self._respond else self._scripted(position, request)
        if inspect.isawaitable(reply):
            reply = await reply
        if isinstance(reply, str):
            reply = _calling("execute_python", {"code": reply})
        if not isinstance(reply, LLMResponse):
            raise GenerationError(
                f"a scripted reply must be an LLMResponse or a string of code, got {type(reply).__name__}"
            )
        if reply.content is None or reply.tool_calls is None:
            reply = replace(reply, content=reply.content or "", tool_calls=reply.tool_calls or ())
        if not all(call.id for call in reply.tool_calls):
            reply = replace(reply, tool_calls=with_unique_ids(reply.tool_calls, request.messages))
        if request.on_text and reply.content:
            request.on_text(reply.content)
        return reply

    def _scripted(self, position: int, request: ModelRequest) -> Scripted:
        if position < len(self._script):
            return self._script[position]
        told = [message.content for message in request.messages if not message.transient]
        raise GenerationError(
            f"the scripted model was asked for reply {position + 1}, but its script has "
            f"{len(self._script)}. Add a reply, or end the last one with return_result(...). "
            f"It was last told: {told[-1][-500:] if told else 'nothing'}"
        )

    def __repr__(self) -> str:
        return f"FakeLLMClient({self.model!r}, call_count={self.call_count})"


def _calling(name: str, arguments: Mapping[str, Any]) -> LLMResponse:
    return LLMResponse(
        tool_calls=(ToolCall("", name, json.dumps(dict(arguments))),), finish_reason="tool_calls"
    )


def as_dict(message: ChatMessage) -> dict[str, Any]:
    written: dict[str, Any] = {"role": message.role, "content": message.content}
    if message.tool_calls:
        written["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in message.tool_calls
        ]
    if message.tool_call_id:
        written["tool_call_id"] = message.tool_call_id
    if message.media:
        written["media"] = list(message.media)
    return written
