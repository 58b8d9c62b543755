"""OpenAI's chat-completions format, as the many servers that speak it really do."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from ferrule.core.media import Media
from ferrule.models import wire
from ferrule.models.contract import ChatMessage, LLMResponse, ModelRequest, ToolCall, ToolSpec, Usage
from ferrule.models.endpoint import Endpoint
from ferrule.models.failures import Failure
from ferrule.models.reading import with_unique_ids
from ferrule.models.streams import ChunkAssembly

# What servers add to a reply and want back with it: reasoning, and the signatures over it.
_MESSAGE_EXTRAS = ("reasoning_content", "reasoning", "reasoning_details", "thinking_blocks", "extra_content")
_CALL_EXTRAS = ("extra_content", "provider_specific_fields")
# Google's documented stand-in for the signature of a call that Gemini did not make.
_UNSIGNED = {"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}}
_AUDIO_FORMATS = {"audio/wav": "wav", "audio/mpeg": "mp3"}
_FINISH_REASONS = {
    **dict.fromkeys(("length", "max_tokens", "model_length"), "length"),
    **dict.fromkeys(("content_filter", "refusal", "safety", "prohibited_content"), "refusal"),
}
_FROM_USER = b'{"role":"user"'
_CHANGE_MESSAGES = frozenset({"unsigned_calls", "no_reasoning", "tools_in_prompt"})


class ChatCompletions:
    objections: Mapping[str, str] = {
        "no_stream_options": r"stream_options|include_usage",
        "no_stream": r"\bstream(ing)?\b",
        "other_max_tokens": r"max_completion_tokens",
        "no_temperature": r"temperature",
        "unsigned_calls": r"missing a .?thought_signature",
        "no_reasoning": r"reasoning(_content|_details|\\?['\"`])|extra_content|signature",
        "tools_in_prompt": r"not support (tool|function)|support tool use|enable-auto-tool"
        r"|tools param requires|roles must alternate",
    }

    def __init__(self, endpoint: Endpoint, parameters: Mapping[str, Any]) -> None:
        self._endpoint = endpoint
        self._parameters = parameters

    def assembly(self) -> ChunkAssembly:
        return ChunkAssembly()

    def write(self, request: ModelRequest, concessions: wire.Concessions) -> bytes:
        official = self._endpoint.official
        fields = {"model": self._endpoint.name, **self._parameters}
        opening, rest = wire.split_system(request.messages)
        system = [message.content for message in opening]
        if request.max_tokens is not None:
            # OpenAI refuses the old name, and other servers ignore the new one without a word.
            new_name = official != ("other_max_tokens" in concessions)
            name = "max_completion_tokens" if new_name else "max_tokens"
            fields[name] = wire.max_tokens(request.max_tokens, concessions)
        if request.temperature is not None and "no_temperature" not in concessions:
            fields["temperature"] = request.temperature
        if request.on_text and "no_stream" not in concessions:
            fields["stream"] = True
            if "no_stream_options" not in concessions:
                fields["stream_options"] = {"include_usage": True}
        if request.tools and "tools_in_prompt" in concessions:
            system.append(_tools_instruction(request.tools))
        elif request.tools:
            fields["tools"] = [{"type": "function", "function": _function(tool)} for tool in request.tools]
        if schema := request.output_schema:
            native = wire.schema_concession(schema) not in concessions
            if native:
                fields["response_format"] = _response_format(wire.encode(schema))
            # Other servers ignore the schema, or enforce it without showing it to the model.
            if not (native and official):
                system.append(wire.schema_instruction(schema))
        messages = [_system_message(tuple(system))] if system else []
        return wire.body(fields, messages=messages + self._history(rest, concessions & _CHANGE_MESSAGES))

    def read(self, document: Any, request: ModelRequest) -> LLMResponse:
        choice = document["choices"][0]
        Failure.check(choice)
        reason = str(choice.get("finish_reason")).lower()
        if reason == "error":
            raise Failure("the model failed while it was replying", 500)
        message = choice.get("message") or {}
        listed = message.get("tool_calls") or []
        calls = with_unique_ids([_read_call(call) for call in listed], request.messages)
        extras = _pick(message, _MESSAGE_EXTRAS)
        of_calls = {
            call.id: found
            for call, written in zip(calls, listed, strict=True)
            if (found := _pick(written, _CALL_EXTRAS))
        }
        native = {"model": self._endpoint.model, "extras": extras, "calls": of_calls}
        finish = "refusal" if message.get("refusal") else _FINISH_REASONS.get(reason)
        return LLMResponse(
            raw_response=document,
            content=_text(message.get("content")) or _text(message.get("refusal")),
            tool_calls=calls,
            finish_reason=finish or ("tool_calls" if calls else "stop"),
            assistant_message=native if extras or of_calls else None,
            reasoning=_text(message.get("reasoning_content") or message.get("reasoning")),
            usage=_usage(document.get("usage")),
        )

    def _history(self, messages: Sequence[ChatMessage], concessions: wire.Concessions) -> list[bytes]:
        key = " ".join([self._endpoint.model, self._endpoint.address, *sorted(concessions)])
        written: list[bytes] = []
        # Nothing may come between the results of one turn, so their media waits for the last of them.
        waiting: list[bytes] = []
        for message in messages:
            pieces = message.wire.get(key)
            if pieces is None:
                pieces = message.wire[key] = [wire.encode(one) for one in self._convert(message, concessions)]
            if waiting and message.role != "tool":
                written += waiting
                waiting = []
            written.append(pieces[0])
            if len(pieces) > 1:
                waiting.append(pieces[1])
        return _alternating(written) if "tools_in_prompt" in concessions else written + waiting

    def _convert(self, message: ChatMessage, concessions: wire.Concessions) -> list[dict[str, Any]]:
        if message.role == "assistant":
            return [self._assistant(message, concessions)]
        if message.role != "tool":
            return [self._user(message.content, message.media)]
        if "tools_in_prompt" in concessions:
            return [self._user(f"<tool_response>\n{message.content}\n</tool_response>", message.media)]
        call_id = self._call_id(message.tool_call_id)
        result = {"role": "tool", "tool_call_id": call_id, "content": message.content or "(no output)"}
        if not message.media:
            return [result]
        return [result, self._user(f"Attached to the result of {call_id}:", message.media)]

    def _user(self, text: str, media: Sequence[Media]) -> dict[str, Any]:
        return _from_user([{"type": "text", "text": text}] * bool(text) + [self._part(one) for one in media])

    def _assistant(self, message: ChatMessage, concessions: wire.Concessions) -> dict[str, Any]:
        if "tools_in_prompt" in concessions:
            tags = [_call_as_text(call) for call in message.tool_calls]
            return {"role": "assistant", "content": "\n".join([message.content, *tags]).strip()}
        native = wire.native_of(message, self._endpoint.model, concessions)
        written = {"role": "assistant", "content": message.content, **native.get("extras", {})}
        if message.tool_calls:
            written["content"] = message.content or None
            unsigned = _UNSIGNED if "unsigned_calls" in concessions and not native.get("calls") else {}
            written["tool_calls"] = [
                {
                    "id": self._call_id(call.id),
                    "type": "function",
                    "function": {
                        "name": wire.identifier(call.name),
                        "arguments": wire.encode(wire.sendable_arguments(call)).decode(),
                    },
                    **native.get("calls", {}).get(call.id, unsigned),
                }
                for call in message.tool_calls
            ]
        return written

    def _call_id(self, call_id: str) -> str:
        """OpenAI limits the length. Other servers put meaning in their ids, so those stay whole."""
        return wire.identifier(call_id, 40) if self._endpoint.official else call_id

    def _part(self, media: Media) -> dict[str, Any]:
        # What another server takes is for it to say.
        lenient = not self._endpoint.official
        if (text := wire.text_of(media)) is not None:
            return {"type": "text", "text": f"{media!r}\n{text}"}
        if media.kind == "audio" and media.data and (lenient or media.media_type in _AUDIO_FORMATS):
            form = _AUDIO_FORMATS.get(media.media_type, media.media_type.partition("/")[2])
            return {"type": "input_audio", "input_audio": {"data": media.as_base64(), "format": form}}
        if media.kind == "file" and (lenient or (media.data and media.media_type == "application/pdf")):
            name = media.name or f"document.{media.media_type.partition('/')[2]}"
            return {"type": "file", "file": {"filename": name, "file_data": media.as_url()}}
        if lenient or (media.kind == "image" and media.media_type in wire.IMAGE_TYPES):
            return {"type": f"{media.kind}_url", f"{media.kind}_url": {"url": media.as_url()}}
        takes = "PNG, JPEG, GIF and WebP images, and the bytes of WAV, MP3, PDF and text files"
        raise wire.cannot_take(self._endpoint.model, media, takes)


def _alternating(written: Sequence[bytes]) -> list[bytes]:
    """With neighbours from the user joined. Many templates that know no tools insist on taking turns."""
    joined: list[bytes] = []
    for piece in written:
        if joined and piece.startswith(_FROM_USER) and joined[-1].startswith(_FROM_USER):
            contents = [json.loads(one)["content"] for one in (joined.pop(), piece)]
            parts = [[{"type": "text", "text": one}] if isinstance(one, str) else one for one in contents]
            piece = wire.encode(_from_user(parts[0] + parts[1]))
        joined.append(piece)
    return joined


def _from_user(parts: list[dict[str, Any]]) -> dict[str, Any]:
    """Not every server takes a list of parts, so text alone goes as a string."""
    if all(part["type"] == "text" for part in parts):
        return {"role": "user", "content": "\n\n".join(part["text"] for part in parts)}
    return {"role": "user", "content": parts}


@lru_cache(maxsize=32)
def _system_message(parts: tuple[str, ...]) -> bytes:
    """Many chat templates allow only one."""
    return wire.encode({"role": "system", "content": "\n\n".join(parts)})


@lru_cache(maxsize=64)
def _response_format(written: bytes) -> dict[str, Any]:
    schema = json.loads(written)
    try:
        strict = {"schema": wire.closed(schema, all_required=True), "strict": True}
    except ValueError:
        strict = {"schema": schema, "strict": False}
    return {"type": "json_schema", "json_schema": {"name": "result", **strict}}


def _function(tool: ToolSpec) -> dict[str, Any]:
    return {"name": tool.name, "description": tool.description, "parameters": tool.schema}


def _tools_instruction(tools: Sequence[ToolSpec]) -> str:
    listed = "\n".join(json.dumps(_function(tool)) for tool in tools)
    form = '<tool_call>{"name": "the tool\'s name", "arguments": {...}}</tool_call>'
    return f"You have these tools:\n{listed}\nTo call one, reply with {form} and wait for its result."


def _call_as_text(call: ToolCall) -> str:
    written = json.dumps({"name": call.name, "arguments": wire.sendable_arguments(call)})
    return f"<tool_call>{written}</tool_call>"


def _read_call(call: dict[str, Any]) -> ToolCall:
    function = call.get("function") or {}
    arguments = function.get("arguments") or "{}"
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return ToolCall(str(call.get("id") or ""), str(function.get("name") or ""), text)


def _pick(source: dict[str, Any], keys: Sequence[str]) -> dict[str, Any]:
    # DeepSeek wants its `reasoning_content` back even when that is empty.
    return {key: source[key] for key in keys if source.get(key) not in (None, [], {})}


def _text(content: Any) -> str:
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part.get("type") == "text")
    return content if isinstance(content, str) else ""


def _usage(usage: Any) -> Usage:
    prompt = wire.tokens(usage, "prompt_tokens")
    details = usage.get("prompt_tokens_details") if usage else None
    return Usage(
        input_tokens=prompt,
        # Gemini bills thinking as output, but counts it only in the total.
        output_tokens=max(
            wire.tokens(usage, "completion_tokens"), wire.tokens(usage, "total_tokens") - prompt
        ),
        cache_read_tokens=wire.tokens(details, "cached_tokens")
        or wire.tokens(usage, "prompt_cache_hit_tokens"),
        cache_write_tokens=wire.tokens(details, "cache_write_tokens")
        or wire.tokens(usage, "cache_creation_input_tokens"),
    )
