"""Anthropic's Messages format."""

from __future__ import annotations

import json
import logging
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from ferrule.core.media import Media
from ferrule.models import wire
from ferrule.models.contract import ChatMessage, LLMResponse, ModelRequest, ToolCall, Usage
from ferrule.models.endpoint import Endpoint
from ferrule.models.reading import with_unique_ids
from ferrule.models.streams import EventAssembly

log = logging.getLogger("ferrule.models")

DEFAULT_MAX_TOKENS = 16_384
# The SDK's rule: a longer reply could take ten minutes, and an idle connection does not last that long.
_MOST_UNSTREAMED_TOKENS = 21_333
_BREAKPOINT = b',"cache_control":{"type":"ephemeral"}}'
_THINKING = ("thinking", "redacted_thinking")
_FINISH_REASONS = {
    # A turn is paused amid tools that the API runs itself, and what it has said so far is no answer.
    **dict.fromkeys(("max_tokens", "model_context_window_exceeded", "pause_turn"), "length"),
    "refusal": "refusal",
}


class AnthropicMessages:
    objections: Mapping[str, str] = {
        "no_temperature": r"temperature",
        "no_cache": r"cache_control",
        "no_reasoning": r"signature|cannot be modified",
    }

    def __init__(self, endpoint: Endpoint, parameters: Mapping[str, Any]) -> None:
        self._endpoint = endpoint
        self._parameters = parameters
        # Thinking is paid out of `max_tokens`, which must be the larger of the two.
        self._max_tokens = DEFAULT_MAX_TOKENS + wire.tokens(parameters.get("thinking"), "budget_tokens")

    def assembly(self) -> EventAssembly:
        return EventAssembly()

    def write(self, request: ModelRequest, concessions: wire.Concessions) -> bytes:
        fields = {"model": self._endpoint.name, **self._parameters}
        fields["max_tokens"] = wire.max_tokens(request.max_tokens or self._max_tokens, concessions)
        if request.temperature is not None and self._endpoint.official:
            _warn_of_temperature(self._endpoint.model)
        elif request.temperature is not None and "no_temperature" not in concessions:
            fields["temperature"] = request.temperature
        if request.on_text or fields["max_tokens"] > _MOST_UNSTREAMED_TOKENS:
            fields["stream"] = True
        if request.tools:
            fields["tools"] = [
                {"name": tool.name, "description": tool.description, "input_schema": tool.schema}
                for tool in request.tools
            ]
        opening, _ = wire.split_system(request.messages)
        written = self._written(request.messages, concessions)
        for index in () if "no_cache" in concessions else _breakpoints(request, len(opening), written):
            written[index] = written[index][:-1] + _BREAKPOINT
        system = [blocks for blocks in written[: len(opening)] if blocks]
        if schema := request.output_schema:
            native = wire.schema_concession(schema) not in concessions and _format(wire.encode(schema))
            if native:
                fields["output_config"] = {**fields.get("output_config", {}), "format": native}
            if not (native and self._endpoint.official):
                system.append(wire.encode(_text(wire.schema_instruction(schema))[0]))
        turns = _turns(request.messages[len(opening) :], written[len(opening) :])
        return wire.body(fields, system=system, messages=turns)

    def read(self, document: Any, request: ModelRequest) -> LLMResponse:
        # The API asks that such a reply be discarded and its calls not run. It is billed all the same.
        discarded = document.get("stop_reason") == "schema_enforcement_failed"
        blocks = [] if discarded else document["content"]
        uses = [block for block in blocks if block["type"] == "tool_use"]
        calls = with_unique_ids([_read_call(block) for block in uses], request.messages)
        thoughts = [block for block in blocks if block["type"] in _THINKING]
        usage = document.get("usage")
        read = wire.tokens(usage, "cache_read_input_tokens")
        written = wire.tokens(usage, "cache_creation_input_tokens")
        return LLMResponse(
            raw_response=document,
            content=_text_in(blocks) or str((document.get("stop_details") or {}).get("explanation") or ""),
            tool_calls=calls,
            finish_reason=_FINISH_REASONS.get(document.get("stop_reason"), "tool_calls" if calls else "stop"),
            assistant_message={"model": self._endpoint.model, "content": blocks} if thoughts else None,
            reasoning="\n\n".join(block["thinking"] for block in thoughts if block.get("thinking")),
            usage=Usage(
                input_tokens=wire.tokens(usage, "input_tokens") + read + written,
                output_tokens=wire.tokens(usage, "output_tokens"),
                cache_read_tokens=read,
                cache_write_tokens=written,
            ),
        )

    def _written(self, messages: Sequence[ChatMessage], concessions: wire.Concessions) -> list[bytes]:
        """Each message's content blocks, with commas between them and no brackets around."""
        key = f"{self._endpoint.model} {'no_reasoning' in concessions}"
        written = []
        for message in messages:
            blocks = message.wire.get(key)
            if blocks is None:
                blocks = message.wire[key] = wire.encode(self._blocks(message, concessions))[1:-1]
            written.append(blocks)
        return written

    def _blocks(self, message: ChatMessage, concessions: wire.Concessions) -> list[dict[str, Any]]:
        if message.role == "assistant":
            native = wire.native_of(message, self._endpoint.model, concessions)
            return _assistant(message, native.get("content", []))
        blocks = _text(message.content) + [self._media(media) for media in message.media]
        if message.role != "tool":
            return blocks
        result = {
            "type": "tool_result",
            "tool_use_id": wire.identifier(message.tool_call_id),
            "content": blocks or _text("(no output)"),
        }
        # The API rejects an error that holds anything but text.
        flagged = message.is_error and all(block["type"] == "text" for block in blocks)
        return [{**result, "is_error": True} if flagged else result]

    def _media(self, media: Media) -> dict[str, Any]:
        if (text := wire.text_of(media)) is not None:
            return {"type": "text", "text": f"{media!r}\n{text}"}
        if media.media_type not in (*wire.IMAGE_TYPES, "application/pdf"):
            takes = "PNG, JPEG, GIF and WebP images, PDFs, and the bytes of text files"
            raise wire.cannot_take(self._endpoint.model, media, takes)
        if media.url:
            source = {"type": "url", "url": media.url}
        else:
            source = {"type": "base64", "media_type": media.media_type, "data": media.as_base64()}
        return {"type": "image" if media.media_type in wire.IMAGE_TYPES else "document", "source": source}


def _assistant(message: ChatMessage, original: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The message's text and calls, with the thinking of the `original` reply where it stood."""
    uses = [
        {
            "type": "tool_use",
            "id": wire.identifier(call.id),
            "name": wire.identifier(call.name),
            "input": wire.sendable_arguments(call),
        }
        for call in message.tool_calls
    ]
    # Thinking that was cut off before its signature cannot go back.
    thinking = [b for b in original if b["type"] in _THINKING and (b.get("signature") or b.get("data"))]
    if _text_in(original) != message.content or sum(b["type"] == "tool_use" for b in original) != len(uses):
        blocks = thinking + _text(message.content) + uses
    else:
        blocks = []
        for block in original:
            if block["type"] == "tool_use":
                blocks.append(uses.pop(0))
            elif block["type"] == "text":
                blocks += _text(block["text"])
            elif block["type"] not in _THINKING or block in thinking:
                blocks.append(block)
    # The API rejects a message that ends in thinking.
    while blocks and blocks[-1]["type"] in _THINKING:
        blocks.pop()
    return blocks


def _breakpoints(request: ModelRequest, system_count: int, written: Sequence[bytes]) -> set[int]:
    """The messages that end a cached prefix: the system prompt, this request and the one before it.

    A breakpoint finds an earlier entry only 20 blocks back, which one turn of parallel calls can pass.
    """
    messages = request.messages
    stable = next((index for index, message in enumerate(messages) if message.transient), len(messages))
    replied = next((i for i in reversed(range(stable)) if messages[i].role == "assistant"), 0)
    ends = [min(system_count, stable), replied]
    # Writing to the cache costs extra, and a lone question with no tools is never continued.
    if request.tools or replied:
        ends.append(stable)
    return {last for end in ends for last in [_last_written(written, end)] if last is not None}


def _last_written(written: Sequence[bytes], end: int) -> int | None:
    return next((index for index in reversed(range(end)) if written[index]), None)


def _turns(messages: Sequence[ChatMessage], written: Sequence[bytes]) -> list[bytes]:
    """Neighbours from one side share a turn, as the results of parallel calls must."""
    turns: list[tuple[bytes, list[bytes]]] = []
    side = None
    for message, blocks in zip(messages, written, strict=True):
        if not blocks:
            continue
        role = b"assistant" if message.role == "assistant" else b"user"
        if role == side:
            turns[-1][1].append(blocks)
        else:
            turns.append((side := role, [blocks]))
    return [b'{"role":"%b","content":[%b]}' % (role, b",".join(blocks)) for role, blocks in turns]


@lru_cache(maxsize=64)
def _format(written: bytes) -> dict[str, Any] | None:
    """The schema in the subset that the API enforces, if it has a form there."""
    from anthropic import transform_schema

    try:
        schema = transform_schema(wire.closed(json.loads(written), all_required=False))
    except ValueError:
        return None
    return {"type": "json_schema", "schema": schema}


@lru_cache(maxsize=64)
def _warn_of_temperature(model: str) -> None:
    log.warning("%s: temperature is ignored, because Anthropic's API no longer takes it", model)


def _text(text: str) -> list[dict[str, Any]]:
    """The API rejects a block that is blank."""
    return [{"type": "text", "text": text}] if text.strip() else []


def _text_in(blocks: Sequence[dict[str, Any]]) -> str:
    return "".join(block["text"] for block in blocks if block["type"] == "text")


def _read_call(block: dict[str, Any]) -> ToolCall:
    arguments = block.get("input") or {}
    text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
    return ToolCall(str(block.get("id") or ""), str(block.get("name") or ""), text)
