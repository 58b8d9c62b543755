"""Clients for language models. A provider's SDK is imported when its first request is made."""

from ferrule.models.client import CompletionClient, RetryConfig, get_llm_client
from ferrule.models.contract import (
    ChatMessage,
    ContextOverflow,
    LLMClient,
    LLMResponse,
    ModelRefused,
    ModelRequest,
    ModelUnavailable,
    ToolCall,
    ToolSpec,
    Usage,
)
from ferrule.models.fake import FakeLLMClient
from ferrule.models.prices import Price, cost_of, estimate_tokens, most_it_can_cost
from ferrule.models.reading import arguments_of, code_in, json_in, tool_calls_in

__all__ = [
    "ChatMessage",
    "CompletionClient",
    "ContextOverflow",
    "FakeLLMClient",
    "LLMClient",
    "LLMResponse",
    "ModelRefused",
    "ModelRequest",
    "ModelUnavailable",
    "Price",
    "RetryConfig",
    "ToolCall",
    "ToolSpec",
    "Usage",
    "arguments_of",
    "code_in",
    "cost_of",
    "estimate_tokens",
    "get_llm_client",
    "json_in",
    "most_it_can_cost",
    "tool_calls_in",
]
