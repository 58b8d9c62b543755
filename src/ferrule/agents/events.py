"""What passes between an agent and its model. Each event is one message of the conversation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ferrule.models.contract import ChatMessage, ToolCall


@dataclass(kw_only=True)
class Event:
    tag: str = ""
    """Its place in the agent's history."""
    call_id: str = ""
    """The generation call that it belongs to."""

    @cached_property
    def message(self) -> ChatMessage:
        """Made once, because a client keeps its provider's form of a message on the message."""
        return self.as_text()

    def as_text(self) -> ChatMessage:
        """The message for a request that offers no tools."""
        return ChatMessage("user", self.text)

    @property
    def text(self) -> str:
        return str(getattr(self, "content", ""))


@dataclass
class Task(Event):
    prompt: str
    media: Sequence[Any] = ()

    @property
    def text(self) -> str:
        return self.prompt

    def as_text(self) -> ChatMessage:
        return ChatMessage("user", self.prompt, media=self.media)


@dataclass
class LLMOutput(Event):
    content: str
    tool_calls: Sequence[ToolCall] = ()
    native: dict[str, Any] | None = None

    @cached_property
    def message(self) -> ChatMessage:
        return ChatMessage("assistant", self.content, tool_calls=self.tool_calls, native=self.native)

    @property
    def text(self) -> str:
        return "\n".join(filter(None, [self.content, *(f"{c.name}({c.arguments})" for c in self.tool_calls)]))

    def as_text(self) -> ChatMessage:
        return ChatMessage("assistant", self.text or "(no reply)")


@dataclass
class _Answer(Event):
    """What a tool call gets back. With no `tool_call_id`, it answers code or a result written as text."""

    content: str
    tool_call_id: str = ""
    is_error: bool = False
    media: Sequence[Any] = ()

    @cached_property
    def message(self) -> ChatMessage:
        if not self.tool_call_id:
            return self.as_text()
        return ChatMessage(
            "tool", self.content, tool_call_id=self.tool_call_id, is_error=self.is_error, media=self.media
        )

    def as_text(self) -> ChatMessage:
        return ChatMessage("user", self.content, media=self.media)


@dataclass
class PythonOutput(_Answer):
    """What a cell printed, and its traceback."""


@dataclass
class Feedback(_Answer):
    """A remark from ferrule or the application."""


@dataclass
class Error(_Answer):
    """Why a reply or a result was not accepted."""

    is_error: bool = True
