"""Expands `{expression}` in a docstring. Only the author's text is a template, never a value."""

from __future__ import annotations

import ast
import builtins
import functools
import inspect
import re
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from types import CodeType
from typing import Any

from ferrule.agents.preview import clip, has_hidden_parts, preview
from ferrule.core import syntax
from ferrule.core.errors import ConfigError
from ferrule.core.secrets import scrub

MAX_VALUE_CHARS = 10_000
MAX_EXPRESSION_CHARS = 500

_TOKEN = re.compile(r"\{\{|[{}]|[^{}]+")
_FORMAT = r"(?:[^\s{}]?[<>=^])?[+-]?z?#?0?\d*[,_]?(?:\.\d+)?[bcdeEfFgGnosxX%]?|%[^{}\n]*"
_SUFFIX = re.compile(rf"(?P<source>.+?)(?:!(?P<conversion>[rsa]))?(?::(?P<format>{_FORMAT}))?", re.DOTALL)
_STRING_OR_BRACE = re.compile(r"""(["'])(?:(?!\1)[^\\]|\\.)*\1|[{}]""", re.DOTALL)
_CONVERSIONS = {"r": repr, "s": str, "a": ascii}


@dataclass(frozen=True, slots=True)
class _Slot:
    written: str
    code: CodeType
    conversion: str | None
    format: str


def expand(docstring: str, names: Mapping[str, Any], module_globals: Mapping[str, Any]) -> str:
    """`{{` and `}}` give single braces. Braces around anything but an expression stay as they are."""
    pieces = _parse(docstring)
    if all(isinstance(piece, str) for piece in pieces):
        return "".join(map(str, pieces))
    # One namespace, because a comprehension does not see the locals of `eval`.
    scope = {**module_globals, **names}
    return "".join(piece if isinstance(piece, str) else _fill(piece, scope) for piece in pieces)


@functools.lru_cache(maxsize=1024)
def _parse(text: str) -> tuple[str | _Slot, ...]:
    pieces: list[str | _Slot] = []
    # Whether each open brace was doubled: the `}}` that ends nested JSON is no escape.
    doubled: list[bool] = []
    at = 0
    while token := _TOKEN.match(text, at):
        piece: str | _Slot = token[0]
        at = token.end()
        if piece == "{" and (slot := _slot_at(text, at)):
            piece, at = slot, at + len(slot.written) + 1
        elif piece in ("{", "{{"):
            doubled.append(piece == "{{")
            piece = "{"
        elif piece == "}" and (not doubled or doubled.pop()) and text.startswith("}", at):
            at += 1
        pieces.append(piece)
    return tuple(pieces)


def _slot_at(text: str, start: int) -> _Slot | None:
    near = text[start : start + MAX_EXPRESSION_CHARS]
    for end in _possible_ends(near):
        written = near[:end]
        if not (parts := _SUFFIX.fullmatch(written)):
            return None
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = syntax.parse(f"({parts['source']})", mode="eval")
                code = compile(tree, "<docstring>", "eval")
        except (SyntaxError, ValueError):
            continue
        # `{3}`, `{1,3}`, `{a, b}` and `{...}` are prose or patterns.
        if isinstance(tree.body, ast.Tuple) or not any(isinstance(node, ast.Name) for node in ast.walk(tree)):
            return None
        return _Slot(written, code, parts["conversion"], parts["format"] or "")
    return None


def _possible_ends(text: str) -> Iterator[int]:
    """The first closing brace, then the one that balances. Trying each would make JSON examples slow."""
    if (first := text.find("}")) < 0:
        return
    yield first
    depth = 1
    for token in _STRING_OR_BRACE.finditer(text):
        depth += (token[0] == "{") - (token[0] == "}")
        if not depth:
            if token.start() != first:
                yield token.start()
            return


def _fill(slot: _Slot, scope: dict[str, Any]) -> str:
    try:
        # In `/users/{id}` nobody means the built-in function.
        if slot.written not in scope and hasattr(builtins, slot.written):
            raise NameError(f"name {slot.written!r} is not defined")
        value = eval(slot.code, scope)
        if inspect.iscoroutine(value):
            value.close()
            raise TypeError("it is async; await it before the `...` and name the variable here")
        if has_hidden_parts(value):
            return scrub(preview(value, MAX_VALUE_CHARS)[0])
        text = format(_CONVERSIONS[slot.conversion](value) if slot.conversion else value, slot.format)
    except Exception as error:
        hint = "; write {{ and }} for plain braces" if isinstance(error, NameError) else ""
        reason = scrub(f"{type(error).__name__}: {error}")[:300]
        raise ConfigError(f"cannot expand {{{slot.written}}} in the docstring: {reason}{hint}") from error
    return clip(scrub(text), MAX_VALUE_CHARS)
