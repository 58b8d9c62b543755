"""The client for every real model: it writes a request, sends it, retries, and reads the reply."""

from __future__ import annotations

import asyncio
import difflib
import json
import logging
import random
from collections.abc import Mapping
from contextlib import aclosing
from dataclasses import dataclass, replace
from typing import Any

from ferrule.core.errors import ConfigError
from ferrule.models.anthropic_messages import AnthropicMessages
from ferrule.models.chat_completions import ChatCompletions
from ferrule.models.connections import Connection, Connections
from ferrule.models.contract import ChatMessage, LLMClient, LLMResponse, ModelRequest, ModelUnavailable, Usage
from ferrule.models.endpoint import find_endpoint
from ferrule.models.failures import Failure
from ferrule.models.prices import estimate_tokens
from ferrule.models.streams import TextRelay
from ferrule.models.wire import Concessions, WireFormat, concessions_for, drop_reasoning, encode, tokens

log = logging.getLogger("ferrule.models")

_OPTIONS = ("base_url", "api_key", "retry_config", "timeout_s", "max_tokens", "temperature", "native_tools")
_OTHER_NAMES = {
    "api_base": "base_url",
    "max_retries": "retry_config",
    "num_retries": "retry_config",
    "max_completion_tokens": "max_tokens",
    "extra_headers": "headers",
}
_OUR_FIELDS = ("messages", "system", "tools", "stream", "stream_options", "response_format", "n")
# What reading a document of an unexpected shape raises.
_MISSHAPEN = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)


@dataclass(frozen=True, slots=True)
class RetryConfig:
    """Waits double from `base_delay` seconds. `max_delay` caps them, and a server's `Retry-After` too."""

    max_retries: int = 3
    base_delay: float = 1.0
    max_delay: float = 60.0

    def __post_init__(self) -> None:
        for name in ("max_retries", "base_delay", "max_delay"):
            value = getattr(self, name)
            if not (isinstance(value, int | float) and value >= 0):
                raise ConfigError(f"RetryConfig: {name} must be a number, 0 or more, got {value!r}")

    def delay(self, retries: int, asked: float | None) -> float:
        # The jitter keeps runs that failed together from coming back together.
        backoff = self.base_delay * 2.0 ** min(retries, 30) * random.uniform(0.5, 1)
        return min(backoff if asked is None else asked * random.uniform(1, 1.1), self.max_delay)


class CompletionClient(LLMClient):
    """A model behind the chat-completions API (`openai/…`) or Anthropic's (`anthropic/…`).

    `max_tokens` and `temperature` apply to requests that set none. `native_tools=False` describes the
    tools in the prompt, for a chat-completions server that drops them. Any other keyword, such as
    `reasoning_effort` or `thinking`, is sent as a field of every request.
    """

    def __init__(
        self,
        model: str,
        base_url: str | None = None,
        api_key: str | None = None,
        *,
        retry_config: RetryConfig | None = None,
        timeout_s: float = 600,
        max_tokens: int | None = None,
        temperature: float | None = None,
        native_tools: bool = True,
        headers: Mapping[str, str] | None = None,
        **parameters: Any,
    ) -> None:
        self._endpoint = find_endpoint(model, base_url, api_key, headers or {})
        self.model = self._endpoint.model
        if not (isinstance(timeout_s, int | float) and timeout_s > 0):
            raise ConfigError(f"{self.model}: timeout_s must be a number above 0, got {timeout_s!r}")
        _check_parameters(self.model, parameters)
        if not native_tools and self._endpoint.provider != "openai":
            raise ConfigError(f"{self.model}: native_tools=False needs a chat-completions server (openai/…)")
        if not isinstance(retry_config, RetryConfig | None):
            raise ConfigError(f"{self.model}: retry_config must be a RetryConfig, got {retry_config!r}")
        self.retry_config = retry_config or RetryConfig()
        self.max_tokens = max_tokens
        self.reply_limit = max_tokens or self.reply_limit + tokens(
            parameters.get("thinking"), "budget_tokens"
        )
        self.temperature = temperature
        wire_format = ChatCompletions if self._endpoint.provider == "openai" else AnthropicMessages
        self._format: WireFormat = wire_format(self._endpoint, parameters)
        self._connections = Connections(self._endpoint, timeout_s)
        self._concessions: Concessions = frozenset(() if native_tools else ["tools_in_prompt"])

    async def complete(self, request: ModelRequest) -> LLMResponse:
        endpoint = self._endpoint
        if endpoint.official and not endpoint.key:
            raise ModelUnavailable(
                f"{self.model} needs a key. Set {endpoint.key_variable}, "
                f"or set {endpoint.url_variable} to use a server that needs none"
            )
        if request.max_tokens is None and self.max_tokens is not None:
            request = replace(request, max_tokens=self.max_tokens)
        if request.temperature is None and self.temperature is not None:
            request = replace(request, temperature=self.temperature)
        async with self._connections.use() as connection:
            return await self._persist(connection, request)

    async def aclose(self) -> None:
        await self._connections.aclose()

    def __repr__(self) -> str:
        return f"CompletionClient({self.model!r} at {self._endpoint.address})"

    async def _persist(self, connection: Connection, request: ModelRequest) -> LLMResponse:
        """Try until there is a reply: in another form if this one is rejected, later if the server fails."""
        concessions, retries = self._concessions, 0
        relay = TextRelay(request.on_text)
        body = self._format.write(request, concessions)
        while True:
            try:
                reply = await self._attempt(connection, body, request, relay)
            except Failure as caught:
                failure = caught
            else:
                self._remember(concessions, request)
                return reply
            if failure.filtered:
                return LLMResponse(content=failure.said, finish_reason="refusal")
            conceded = self._concede(failure, request, concessions, body) if failure.rejected else None
            again = failure.passing and retries < self.retry_config.max_retries
            if failure.billable and request.on_lost:
                await request.on_lost(again or conceded is not None)
            if conceded:
                concessions, body = conceded
            elif again:
                delay = self.retry_config.delay(retries, failure.wait_s)
                log.info("%s: %s; trying again in %.1f s", self.model, failure.said, delay)
                await asyncio.sleep(delay)
                retries += 1
            else:
                raise failure.explained(self._endpoint, request, retries + 1)
            relay.restart()

    async def _attempt(
        self, connection: Connection, body: bytes, request: ModelRequest, relay: TextRelay
    ) -> LLMResponse:
        assembly, streamed, document = self._format.assembly(), True, None
        async with aclosing(connection.post(body)) as documents:
            async for streamed, document in documents:
                try:
                    Failure.check(document)
                    text = assembly.add(document) if streamed else ""
                except _MISSHAPEN:
                    raise _not_a_reply(document) from None
                relay.send(text)
        try:
            reply = self._format.read(assembly.document() if streamed else document, request)
        except _MISSHAPEN:
            raise _not_a_reply(document) from None
        if not streamed:
            relay.send(reply.content)
        return reply if reply.usage != Usage() else replace(reply, usage=_estimated_usage(request, reply))

    def _concede(
        self, failure: Failure, request: ModelRequest, made: Concessions, body: bytes
    ) -> tuple[Concessions, bytes] | None:
        for concession in concessions_for(failure, request, self._format.objections):
            if (changed := self._format.write(request, made | {concession})) != body:
                return made | {concession}, changed
        return None

    def _remember(self, concessions: Concessions, request: ModelRequest) -> None:
        """Only what led to a reply is kept, so an unrelated error costs no feature."""
        if "no_reasoning" in concessions:
            drop_reasoning(request.messages, self.model)
        # One bad signature says nothing about the reasoning of other conversations.
        if learned := concessions - self._concessions - {"no_reasoning"}:
            self._concessions |= learned
            level = logging.WARNING if "no_temperature" in learned else logging.INFO
            log.log(level, "%s rejected a request; going on with %s", self.model, ", ".join(sorted(learned)))


def get_llm_client(name: str, **options: Any) -> CompletionClient:
    """The client for `openai/NAME` or `anthropic/NAME`. The options are `CompletionClient`'s."""
    return CompletionClient(name, **options)


def _check_parameters(model: str, parameters: Mapping[str, Any]) -> None:
    """A misspelt option would otherwise go to the server, and might be a key."""
    for name, value in parameters.items():
        close = difflib.get_close_matches(name, [*_OPTIONS, "headers"], n=1, cutoff=0.85)
        if meant := _OTHER_NAMES.get(name) or next(iter(close), None):
            raise ConfigError(f"{model}: there is no option {name}; did you mean {meant}?")
        if name in _OUR_FIELDS:
            raise ConfigError(f"{model}: {name} is set for each request, so it cannot be an option")
        try:
            encode(value)
        except (TypeError, ValueError) as error:
            raise ConfigError(f"{model}: the option {name} must be JSON data: {error}") from None


def _not_a_reply(document: Any) -> Failure:
    # An empty list of choices is a server's hiccup, where anything else suggests the wrong server.
    hiccup = isinstance(document, dict) and "choices" in document
    return Failure(f"it sent no message: {json.dumps(document)}", None if hiccup else 200)


def _estimated_usage(request: ModelRequest, reply: LLMResponse) -> Usage:
    """Limits on tokens and cost must still bite when a server reports nothing."""
    said = ChatMessage("assistant", reply.reasoning + reply.content, reply.tool_calls)
    output = estimate_tokens([said])
    return Usage(estimate_tokens(request.messages), min(output, request.max_tokens or output))
