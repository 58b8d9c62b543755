"""What agents say to a model and get back, in no provider's format."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from ferrule.core.errors import GenerationError, Unavailable


class ModelUnavailable(Unavailable):
    """No reply was had: an outage, a missing or refused key, an unknown model. The run can be resumed."""


class ModelRefused(GenerationError):
    """The model declined to answer."""


class ContextOverflow(GenerationError):
    """The conversation does not fit the model's context window."""


@dataclass(frozen=True, slots=True)
class ToolCall:
    id: str
    name: str
    arguments: str
    """JSON text as the model wrote it, which may be malformed."""


@dataclass(frozen=True, slots=True)
class ToolSpec:
    name: str
    description: str
    schema: dict[str, Any]


@dataclass(frozen=True, slots=True)
class Usage:
    input_tokens: int = 0
    """All of them, including those read from the cache and written to it."""
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0


@dataclass(frozen=True, slots=True)
class ChatMessage:
    """One message. It never changes, so a client writes it in its provider's format only once."""

    role: Literal["system", "user", "assistant", "tool"]
    content: str = ""
    tool_calls: Sequence[ToolCall] = ()
    tool_call_id: str = ""
    is_error: bool = False
    media: Sequence[Any] = ()
    native: dict[str, Any] | None = None
    """`LLMResponse.assistant_message`, which the provider that wrote it gets back intact."""
    transient: bool = False
    """Sent in this request alone, so the cached prefix ends before it."""
    wire: dict[str, Any] = field(default_factory=dict, init=False, compare=False, repr=False)
    """Where clients keep that written form. A copy made by `replace` starts without it."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelRequest:
    messages: Sequence[ChatMessage]
    tools: Sequence[ToolSpec] = ()
    output_schema: dict[str, Any] | None = None
    """Asks for one JSON object of this schema as the reply's content."""
    max_tokens: int | None = None
    temperature: float | None = None
    on_text: Callable[[str], None] | None = None
    """Is given the reply's text as it arrives."""
    on_lost: Callable[[bool], Awaitable[None]] | None = None
    """Is told of each attempt that gave no reply but may have been billed, and whether another follows."""


@dataclass(frozen=True, slots=True)
class LLMResponse:
    raw_response: Any = None
    """Not recorded, so it is `None` in a replayed reply."""
    content: str = ""
    tool_calls: Sequence[ToolCall] = ()
    finish_reason: str = "stop"
    """`stop`, `tool_calls`, `length` (cut off) or `refusal`."""
    assistant_message: dict[str, Any] | None = None
    """Plain JSON that the provider needs back on the next turn, such as signed reasoning."""
    reasoning: str = ""
    usage: Usage = Usage()


class LLMClient(ABC):
    model: str
    """`provider/name`."""
    reply_limit: int = 16_384
    """The `max_tokens` of a request that sets none, where its cost needs a bound."""

    @abstractmethod
    async def complete(self, request: ModelRequest) -> LLMResponse:
        """One reply. Raises `ModelUnavailable` once its retries are spent, or `ContextOverflow`."""

    def __deepcopy__(self, memo: object) -> LLMClient:
        """Copies of an agent share its client, which holds locks and connections."""
        return self

    async def aclose(self) -> None:  # noqa: B027 - a client need not hold anything
        """Close the connections that were opened on the running loop."""
