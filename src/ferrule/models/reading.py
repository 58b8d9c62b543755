"""Finds what a model meant in a reply that is not in the form it was asked for."""

from __future__ import annotations

import json
import math
import re
import textwrap
import warnings
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

from ferrule.core import syntax
from ferrule.models.contract import ChatMessage, ToolCall

MAX_FALSE_STARTS = 200
"""How many brackets that open no JSON are tried in one reply, which keeps the search linear."""

_PYTHON = frozenset({"python", "python3", "py", "py3", "ipython", "tool_code"})
_FENCE = re.compile(r"(?P<before>[^`]*)(?P<ticks>`{3,})[ \t]*(?P<language>[\w+-]*)(?P<rest>[^`]*)")
_THINKING = re.compile(r"\s*<(think|thinking|reasoning)>")
_LONE_THINKING_END = re.compile(r"^</think>", re.MULTILINE)
_CALL_TAG = re.compile(r"<tool_call>\s*")
_NAME = re.compile(r"""name["']?\s*:\s*["']([\w.-]+)""")
_BRACKET = re.compile(r"[{\[]")
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]|\\.)*+"?|[{}\[\]]', re.DOTALL)
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "input")


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text[:40]} is not a JSON value")
    return number


_DECODER = json.JSONDecoder(strict=False, parse_float=_finite, parse_constant=_finite)


def code_in(text: str) -> str | None:
    """The fenced Python in a reply, with several blocks joined in order.

    A block with no language counts only when none is marked as Python and it parses as a program.
    """
    blocks = [(language, body) for language, body in _blocks(_answer(text)) if body]
    code = [body for language, body in blocks if language in _PYTHON]
    code = code or [body for language, body in blocks if not language and _is_program(body)]
    return "\n\n".join(code) or None


def tool_calls_in(text: str, names: Collection[str]) -> list[ToolCall]:
    """The calls that a reply wrote out as JSON: to the tools in `names`, or in a `<tool_call>` tag.

    What is tagged is a call even if its tool is unknown or its JSON is broken. The model can then be
    told so, where otherwise its attempt would be taken for its answer.
    """
    answer, found = _answer(text), []
    tagged = {tag.end() for tag in _CALL_TAG.finditer(answer)}
    for value, start, end in _values(answer):
        if start in tagged and isinstance(value, ValueError):
            name = _NAME.search(answer, start, end)
            found.append(ToolCall("", name[1] if name else "tool_call", answer[start:end]))
        if isinstance(value, dict) and isinstance(value.get("tool_calls"), list):
            value = value["tool_calls"]
        for item in value if isinstance(value, list) else [value]:
            if call := _as_call(item, None if start in tagged else names):
                found.append(call)
    # The ids depend on the text alone, so that a replayed reply reads the same.
    stem = _digest(text) if found else ""
    return [replace(call, id=f"call_{stem}_{index}") for index, call in enumerate(found)]


def json_in(text: str) -> Any:
    """The JSON value in a reply: all of it, its last fenced block, or the longest one in its prose."""
    try:
        return _loads(text)
    except ValueError:
        text = _answer(text).strip()
    if not text:
        raise ValueError("the reply has no answer in it; expected JSON")
    fenced = [body for language, body in _blocks(text) if language.startswith("json") or not language]
    for candidate in (text, *reversed(fenced)):
        try:
            return _loads(candidate)
        except ValueError:
            continue
    nothing = (ValueError("none was found"), 0, 0)
    value, _, _ = max(_values(text), key=lambda found: found[2] - found[1], default=nothing)
    if isinstance(value, ValueError):
        raise ValueError(f"the reply is not valid JSON: {value}")
    return value


def arguments_of(call: ToolCall) -> dict[str, Any]:
    """A call's arguments. Raises `ValueError` with a reason that the model can act on."""
    value: Any = call.arguments
    for _ in range(3):
        if not isinstance(value, str):
            break
        try:
            value = _loads(value) if value.strip() else None
        except ValueError as error:
            raise ValueError(f"the arguments of {call.name} are not a valid JSON object: {error}") from None
    if value is None:
        return {}
    if not isinstance(value, dict):
        raise ValueError(f"the arguments of {call.name} must be a JSON object, got {type(value).__name__}")
    return value


def with_unique_ids(calls: Sequence[ToolCall], history: Sequence[ChatMessage]) -> tuple[ToolCall, ...]:
    """The calls, with a new id for each whose own is missing or was already used."""
    if not calls:
        return ()
    used = {message.tool_call_id for message in history} | {""}
    repaired, number = [], len(history)
    for call in calls:
        while call.id in used:
            # Nine letters and digits, which is the only form that Mistral's models take.
            call, number = replace(call, id=f"call{number:05d}"), number + 1
        used.add(call.id)
        repaired.append(call)
    return tuple(repaired)


def _loads(text: str) -> Any:
    try:
        return _DECODER.decode(text.removeprefix("\ufeff"))
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def _digest(text: str) -> str:
    import hashlib

    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]


def _answer(text: str) -> str:
    """The reply without the thinking that opens it, whose drafts must not be taken for the answer."""
    if opened := _THINKING.match(text):
        return text.partition(f"</{opened[1]}>")[2]
    # Some chat templates put the opening tag in the prompt.
    closed = _LONE_THINKING_END.search(text)
    return text[closed.end() :] if closed and "<think>" not in text[: closed.start()] else text


def _blocks(text: str) -> Iterator[tuple[str, str]]:
    """Each fenced block's language and body. The last fence may be unclosed."""
    lines = iter(re.split(r"\r?\n", text))
    for line in lines:
        fence = _FENCE.match(line)
        if not fence:
            continue
        ticks, language, rest = fence["ticks"], fence["language"].lower(), fence["rest"].strip()
        if line[fence.end() :].startswith(ticks):
            yield language or "text", rest
        elif not (rest and fence["before"].strip()):
            yield language, _body(lines, ticks)


def _body(lines: Iterator[str], ticks: str) -> str:
    body: list[str] = []
    quote = ""
    for line in lines:
        for mark in re.findall("'''|\"\"\"", line):
            quote = "" if mark == quote else quote or mark
        # A fence inside a triple-quoted string belongs to the code.
        if not quote and line.rstrip().endswith(ticks) and not line.lstrip().startswith("#"):
            body.append(line.rstrip().rstrip("`"))
            break
        body.append(line)
    return textwrap.dedent("\n".join(body)).strip("\n").rstrip()


def _is_program(body: str) -> bool:
    """Whether it does something. Printed output and JSON often parse as Python too."""
    import ast

    try:
        with warnings.catch_warnings(action="ignore"):
            tree = syntax.parse(body)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    acts = (ast.Call, ast.Assign, ast.Return, ast.Import, ast.ImportFrom, ast.FunctionDef)
    return any(isinstance(node, acts) for node in ast.walk(tree))


def _values(text: str) -> Iterator[tuple[Any, int, int]]:
    """Each outermost bracketed span: its value or the `ValueError` that it gave, its start and its end.

    A broken span is skipped whole, so a piece of a cut-off value is never taken for the value.
    """
    position = false_starts = 0
    while false_starts < MAX_FALSE_STARTS and (bracket := _BRACKET.search(text, position)):
        start = bracket.start()
        try:
            value, position = _DECODER.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            false_starts += 1
            value = error if isinstance(error, ValueError) else ValueError("it is nested too deeply")
            is_prose = isinstance(error, json.JSONDecodeError) and text[start + 1 : error.pos + 1].isalpha()
            position = start + 1 if is_prose else _end_of_span(text, start)
        yield value, start, position


def _end_of_span(text: str, start: int) -> int:
    depth = 0
    for token in _STRING_OR_BRACKET.finditer(text, start):
        depth += (token[0] in "{[") - (token[0] in "}]")
        if depth == 0:
            return token.end()
    return len(text)


def _as_call(item: Any, names: Collection[str] | None) -> ToolCall | None:
    if not isinstance(item, dict):
        return None
    if isinstance(item.get("function"), dict):
        item = item["function"]
    name = item.get("name") or item.get("tool") or item.get("function")
    if not isinstance(name, str) or not (names is None or name in names):
        return None
    beside = {key: value for key, value in item.items() if key not in ("name", "tool", "function", "type")}
    arguments = next((item[key] for key in _ARGUMENT_KEYS if key in item), beside)
    try:
        return ToolCall("", name, arguments if isinstance(arguments, str) else json.dumps(arguments))
    except RecursionError:
        return ToolCall("", name, "[nested too deeply]")
