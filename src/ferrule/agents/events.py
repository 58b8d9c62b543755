"""What passes between an agent and its model. Each event is one message of the conversation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

from ferrule.core.errors import ConfigError, nearest
from ferrule.models.contract import ChatMessage, ToolCall, Usage


@dataclass(kw_only=True)
class Event:
    tag: str = ""
    """Its place in the agent's history."""
    call_id: str = ""
    """The generation call that it belongs to."""
    shown: ClassVar[bool] = True
    """Whether it is a message to the model."""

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


@dataclass
class Message(Event):
    """What the agent said to its user."""

    content: str
    from_code: bool = False
    """Whether the model's own code sent it, so that showing it to the model would only repeat it."""

    @property
    def shown(self) -> bool:  # type: ignore[override]
        return not self.from_code

    def as_text(self) -> ChatMessage:
        return ChatMessage("user", f"[You said to the user]\n{self.content}")


@dataclass
class Reasoning(Event):
    """A model's thinking. Its provider gets it back with the reply, so it is no message of its own."""

    content: str
    shown: ClassVar[bool] = False


@dataclass
class Summary(Event):
    """Stands in for events that the model is no longer shown.

    Its place is counted from the end, which a resumed run has in common with the first.
    """

    content: str
    kept: int = 0
    """How many events follow those that it replaces."""
    replaced: int | None = None
    """How many it replaces. With none, all before those kept, except the task in hand."""
    task_chars: int | None = None
    """What the task in hand is cut to, where that alone overflows the model's context."""

    def as_text(self) -> ChatMessage:
        return ChatMessage("user", f"[Summary of what has happened]\n{self.content}")


@dataclass
class _Signal(Event):
    """Goes to listeners only: it is not kept, and the model never sees it."""

    shown: ClassVar[bool] = False


@dataclass
class BeforeTurn(_Signal):
    method_name: str
    turn_number: int


@dataclass
class AfterTurn(_Signal):
    """The reply has been acted on."""

    method_name: str
    turn_number: int
    is_final: bool = False


@dataclass
class LLMComplete(_Signal):
    """A model has answered a request. A reply from the journal gives none."""

    model: str
    usage: Usage


@dataclass
class TextDelta(_Signal):
    """A piece of the model's text, as it arrives. Listeners to "*" are not given these."""

    content: str


def type_name(given: type[Event] | str) -> str:
    """The class's name, which may also be written as `python_output`."""
    if isinstance(given, type) and issubclass(given, Event):
        return given.__name__
    classes: list[type] = [Event]
    for cls in classes:
        classes += cls.__subclasses__()
    names = {cls.__name__.lower(): cls.__name__ for cls in classes if cls.__name__[0] != "_"}
    if (name := names.get(str(given).replace("_", "").lower())) is None:
        raise ConfigError(f"there is no event type {given!r:.60}{nearest(str(given), names.values())}")
    return name
