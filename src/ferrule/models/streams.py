"""Puts a streamed reply back together, and passes its text on as it arrives."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

from ferrule.models.failures import Failure

_CUT_SHORT = "the stream ended before the reply did"
_TEXT_FIELDS = frozenset({"content", "refusal", "reasoning", "reasoning_content"})
_GROWING_DETAILS = frozenset({"text", "summary", "thinking"})


class TextRelay:
    """Gives `on_text` the text of each attempt, without repeating what a broken attempt already gave."""

    def __init__(self, on_text: Callable[[str], None] | None) -> None:
        self._on_text = on_text
        self._received: list[str] = []
        self._ahead = ""

    def restart(self) -> None:
        self._ahead = "".join(self._received) + self._ahead
        self._received = []

    def send(self, text: str) -> None:
        if not text or self._on_text is None:
            return
        self._received.append(text)
        if self._ahead.startswith(text):
            self._ahead = self._ahead[len(text) :]
            return
        # Text that was shown cannot be taken back, so a different reply starts again on a new line.
        new = text[len(self._ahead) :] if text.startswith(self._ahead) else "\n" + "".join(self._received)
        self._ahead = ""
        self._on_text(new)


class ChunkAssembly:
    """A chat-completions stream."""

    def __init__(self) -> None:
        self._message: dict[str, Any] = {}
        self._texts: dict[str, list[str]] = {}
        self._calls: list[dict[str, Any]] = []
        self._call_at: dict[Any, dict[str, Any]] = {}
        self._finish_reason: str | None = None
        self._usage: Any = None

    def add(self, event: Any) -> str:
        self._usage = event.get("usage") or self._usage
        if not event.get("choices"):
            return ""
        choice = event["choices"][0]
        Failure.check(choice)
        self._finish_reason = choice.get("finish_reason") or self._finish_reason
        delta = choice.get("delta") or {}
        if isinstance(parts := delta.get("content"), list):
            delta["content"] = "".join(part["text"] for part in parts if part.get("type") == "text")
        for key, value in delta.items():
            if key in _TEXT_FIELDS and isinstance(value, str):
                self._texts.setdefault(key, []).append(value)
            elif key == "tool_calls":
                for piece in value or ():
                    self._add_call(piece)
            elif key in ("reasoning_details", "thinking_blocks"):
                for piece in value or ():
                    _add_detail(self._message.setdefault(key, []), piece)
            elif value:
                self._message[key] = value
        return str(delta.get("content") or "")

    def document(self) -> Any:
        if self._finish_reason is None:
            raise Failure(_CUT_SHORT)
        for call in self._calls:
            call["function"]["arguments"] = "".join(call["function"]["arguments"])
        texts = {key: "".join(pieces) for key, pieces in self._texts.items()}
        message = {**self._message, **texts, "tool_calls": self._calls}
        return {"choices": [{"message": message, "finish_reason": self._finish_reason}], "usage": self._usage}

    def _add_call(self, piece: dict[str, Any]) -> None:
        function = piece.get("function") or {}
        call = self._call_at.get(piece.get("index"))
        if call is None or _starts_another(call, piece.get("id"), function):
            call = self._call_at[piece.get("index")] = {"function": {"name": "", "arguments": []}}
            self._calls.append(call)
        for key, value in piece.items():
            if value and key not in ("index", "function"):
                call.setdefault(key, value)
        call["function"]["name"] = call["function"]["name"] or function.get("name") or ""
        if arguments := function.get("arguments"):
            text = arguments if isinstance(arguments, str) else json.dumps(arguments)
            call["function"]["arguments"].append(text)


def _starts_another(call: dict[str, Any], call_id: Any, function: dict[str, Any]) -> bool:
    """Gemini and Ollama have sent parallel calls whole, all with one index and sometimes with no id."""
    if not (function.get("name") and call["function"]["name"]):
        return False
    if call_id and call_id != call.get("id"):
        return True
    return bool(function.get("arguments")) and _object_in("".join(call["function"]["arguments"])) is not None


def _add_detail(details: list[dict[str, Any]], piece: dict[str, Any]) -> None:
    """A signature covers a block's whole text, so the block's fragments must go back as one."""
    last = details[-1] if details else None
    if (
        last is None
        or last.get("signature")
        or "data" in piece
        or any(last.get(key) != piece.get(key) for key in ("type", "index"))
    ):
        details.append(dict(piece))
        return
    for key, value in piece.items():
        if value:
            last[key] = (last.get(key) or "") + value if key in _GROWING_DETAILS else value


class EventAssembly:
    """An Anthropic Messages stream."""

    def __init__(self) -> None:
        self._message: dict[str, Any] = {"usage": {}}
        self._blocks: dict[int, dict[str, Any]] = {}
        self._pieces: dict[tuple[int, str], list[str]] = {}

    def add(self, event: Any) -> str:
        match event.get("type"):
            case "message_start":
                self._message = {**event["message"], "usage": event["message"].get("usage") or {}}
            case "content_block_start":
                self._blocks[event["index"]] = event["content_block"]
                return str(event["content_block"].get("text") or "")
            case "content_block_delta":
                for key in event["delta"].keys() & {"text", "thinking", "signature", "partial_json"}:
                    self._pieces.setdefault((event["index"], key), []).append(event["delta"][key])
                return str(event["delta"].get("text") or "")
            case "message_delta":
                self._message.update(event["delta"])
                counts = event.get("usage") or {}
                self._message["usage"].update({key: count for key, count in counts.items() if count})
        return ""

    def document(self) -> Any:
        if not self._message.get("stop_reason"):
            raise Failure(_CUT_SHORT)
        for (index, key), pieces in self._pieces.items():
            block, text = self._blocks[index], "".join(pieces)
            if key != "partial_json":
                block[key] = (block.get(key) or "") + text
            elif text:
                # Arguments that were cut off stay text, so that nothing runs on a part of them.
                block["input"] = text if (arguments := _object_in(text)) is None else arguments
        return {**self._message, "content": list(self._blocks.values())}


def _object_in(text: str) -> dict[str, Any] | None:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None
