"""What the two wire formats share. A request is joined from pieces of JSON that are each written once."""

from __future__ import annotations

import codecs
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, Protocol, TypeAlias

from ferrule.core.errors import GenerationError
from ferrule.core.media import Media
from ferrule.models.contract import ChatMessage, LLMResponse, ModelRequest, ToolCall
from ferrule.models.failures import Failure
from ferrule.models.reading import arguments_of

Concessions: TypeAlias = frozenset[str]
"""The ways in which a request departs from the usual form, because its server rejected that."""

_ENCODER = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, allow_nan=False)
_SUBSCHEMAS = ("items", "prefixItems", "anyOf", "oneOf", "allOf")
IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_DROPPED = "reasoning dropped"
_ONLY_WITH_TOOLS = ("tool_choice", "parallel_tool_calls")
_REPLY_LIMIT = "max_tokens="
_MOST_TOKENS = 2**31 - 1
"""A server's nonsense must still fit the journal's columns."""


class Assembly(Protocol):
    """Puts the events of a stream together into the document that a plain request would have got."""

    def add(self, event: Any) -> str:
        """Take an event in, and give the reply text that it holds."""

    def document(self) -> Any:
        """Raises `Failure` if the stream ended early."""


class WireFormat(Protocol):
    objections: Mapping[str, str]
    """For each concession, a pattern of the words with which servers ask for it."""

    def write(self, request: ModelRequest, concessions: Concessions) -> bytes: ...

    def assembly(self) -> Assembly: ...

    def read(self, document: Any, request: ModelRequest) -> LLMResponse: ...


def encode(value: Any) -> bytes:
    """Servers reject a lone surrogate even when it is escaped, so it becomes a question mark."""
    return _ENCODER.encode(value).encode(errors="replace")


def body(fields: Mapping[str, Any], **arrays: Sequence[bytes]) -> bytes:
    """A JSON object of `fields`, and of those arrays of written items that are not empty."""
    if "tools" not in fields:  # a summary or a prediction goes through the same client
        fields = {name: value for name, value in fields.items() if name not in _ONLY_WITH_TOOLS}
    parts = [encode(fields)[:-1]]
    for name, items in arrays.items():
        if items:
            parts += (b',"%b":[' % name.encode(), b",".join(items), b"]")
    return b"".join([*parts, b"}"])


def split_system(messages: Sequence[ChatMessage]) -> tuple[Sequence[ChatMessage], Sequence[ChatMessage]]:
    """The opening system messages, and the rest. Few servers take a later one, so it goes as the user's."""
    count = next((i for i, message in enumerate(messages) if message.role != "system"), len(messages))
    return messages[:count], messages[count:]


def sendable_arguments(call: ToolCall) -> dict[str, Any]:
    """Servers parse the history's arguments, and would reject every later request for a malformed one."""
    try:
        arguments = arguments_of(call)
        encode(arguments)
    except (ValueError, RecursionError):
        return {"malformed_arguments": call.arguments}
    return arguments


def native_of(message: ChatMessage, model: str, concessions: Concessions) -> dict[str, Any]:
    """The reasoning in a message, if `model` wrote it and may still have it back."""
    native = message.native or {}
    dropped = "no_reasoning" in concessions or _DROPPED in message.wire
    return native if native.get("model") == model and not dropped else {}


def drop_reasoning(messages: Sequence[ChatMessage], model: str) -> None:
    """Leave their reasoning out from now on, so that later turns are not rejected and keep their own.

    A signature can cover all that came before it, so a summary or a changed prompt makes it stale.
    """
    for message in messages:
        if native_of(message, model, frozenset()):
            message.wire.clear()
            message.wire[_DROPPED] = True


def identifier(text: str, longest: int = 64) -> str:
    """A tool's name or a call's id, in the characters that every server takes."""
    if len(text) <= longest and re.fullmatch(r"[\w-]+", text, re.ASCII):
        return text
    import hashlib

    digest = hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]
    return re.sub(r"[^\w-]", "_", text, flags=re.ASCII)[: longest - 9] + "_" + digest


def tokens(counts: Any, name: str) -> int:
    count = counts.get(name) if isinstance(counts, dict) else None
    return min(max(int(count), 0), _MOST_TOKENS) if isinstance(count, int | float) else 0


def concessions_for(failure: Failure, request: ModelRequest, objections: Mapping[str, str]) -> list[str]:
    """Those that could meet the server's objection, likeliest first."""
    found = [f"{_REPLY_LIMIT}{failure.reply_limit}"] if failure.reply_limit else []
    found += [name for name, words in objections.items() if re.search(words, failure.text)]
    return found + ([schema_concession(request.output_schema)] if request.output_schema else [])


def max_tokens(wanted: int, concessions: Concessions) -> int:
    limits = (int(each.removeprefix(_REPLY_LIMIT)) for each in concessions if each.startswith(_REPLY_LIMIT))
    return min([wanted, *limits])


def schema_concession(schema: dict[str, Any]) -> str:
    """A server that rejects one schema may well take the next."""
    return f"schema_in_prompt:{hash(encode(schema))}"


def schema_instruction(schema: dict[str, Any]) -> str:
    return f"Reply with one JSON value that fits this JSON Schema, and nothing else:\n{json.dumps(schema)}"


def closed(schema: Any, *, all_required: bool) -> Any:
    """The schema with extra keys forbidden, as strict modes demand.

    Raises `ValueError` if that would change its meaning, as it would for a `dict[str, int]`.
    """
    if isinstance(schema, list):
        return [closed(item, all_required=all_required) for item in schema]
    if not isinstance(schema, dict) or not schema.keys() & {"type", "$ref", "enum", "const", *_SUBSCHEMAS}:
        raise ValueError("it allows any value")
    result = dict(schema)
    for key in schema.keys() & set(_SUBSCHEMAS):
        result[key] = closed(schema[key], all_required=all_required)
    for key in schema.keys() & {"properties", "$defs"}:
        result[key] = {name: closed(item, all_required=all_required) for name, item in schema[key].items()}
    if "object" in schema.get("type", ()):
        if "properties" not in schema or schema.get("additionalProperties", False) is not False:
            raise ValueError("it allows any key")
        if all_required and schema["properties"].keys() - set(schema.get("required", ())):
            raise ValueError("it has optional keys")
        result["additionalProperties"] = False
    return result


def text_of(media: Media) -> str | None:
    """A text file's content, which any model can read. `None` for other media."""
    textual = media.media_type.startswith("text/") or media.media_type.endswith(("json", "xml", "yaml"))
    if media.kind != "file" or media.data is None or not textual:
        return None
    if media.data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        wide = "utf-32" if media.data.startswith(codecs.BOM_UTF32_LE) else "utf-16"
        return media.data.decode(wide, errors="replace")
    try:
        return media.data.decode("utf-8-sig")
    except UnicodeDecodeError:
        return media.data.decode("cp1252", errors="replace")


def cannot_take(model: str, media: Media, takes: str) -> GenerationError:
    return GenerationError(
        f"{model} cannot take {media!r}. It takes {takes}; convert it, or use another model"
    )
