"""Takes what a model offers as the result, or says why it will not do."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from ferrule.core.errors import GenerationError, InvalidCall, InvariantError
from ferrule.models.reading import json_in

if TYPE_CHECKING:
    from ferrule.agents.generation import Generation


def from_value(generation: Generation, value: Any) -> Any:
    """Models often give JSON as text, or wrap the value as the tool's own arguments are."""
    try:
        return generation.check.validate(value, "the result")
    except InvalidCall:
        with suppress(ValueError):
            inner = json_in(value) if isinstance(value, str) else value
            with suppress(InvalidCall):
                return generation.check.validate(inner, "the result")
            if isinstance(inner, dict) and list(inner) in (["result"], ["value"]):
                return generation.check.validate(next(iter(inner.values())), "the result")
        raise


def from_text(generation: Generation, text: str) -> Any:
    text = text.strip()
    if generation.signature.returns is type(None):
        return None
    if not text:
        raise InvalidCall("the reply is empty")
    if generation.signature.returns in (str, Any):
        return text
    try:
        value = json_in(text)
    except ValueError:
        return from_value(generation, text)
    try:
        return from_value(generation, value)
    except InvalidCall:
        with suppress(InvalidCall):
            return generation.check.validate(text, "the result")
        raise


async def check_preconditions(generation: Generation, conditions: Sequence[Callable[..., Any]]) -> None:
    for condition in conditions:
        given = (generation.agent, generation)[: _arity(condition)]
        if await _outcome(condition, given) is False:
            raise InvariantError(f"{generation.name}: the precondition {_name(condition)} does not hold")


async def check_postconditions(
    generation: Generation, conditions: Sequence[Callable[..., Any]], result: Any
) -> None:
    for condition in conditions:
        arity = _arity(condition)
        given = (result,) if arity == 1 else (generation.agent, result, generation)[:arity]
        if await _outcome(condition, given) is False:
            raise InvariantError(f"the postcondition {_name(condition)} does not hold")


async def _outcome(condition: Callable[..., Any], given: Sequence[Any]) -> Any:
    outcome = condition(*given)
    return await outcome if inspect.isawaitable(outcome) else outcome


def _arity(condition: Callable[..., Any]) -> int:
    parameters = inspect.signature(condition).parameters.values()
    if any(each.kind is each.VAR_POSITIONAL for each in parameters):
        return 3
    return sum(each.default is each.empty and each.kind <= each.POSITIONAL_OR_KEYWORD for each in parameters)


def _name(condition: Callable[..., Any]) -> str:
    return str(getattr(condition, "__name__", condition))


class Retries:
    def __init__(self, generation: Generation, allowed: int) -> None:
        self._name, self._allowed, self._used = generation.name, allowed, 0

    def spend(self, problem: str) -> None:
        self._used += 1
        if self._used > self._allowed:
            raise GenerationError(
                f"{self._name}: the model gave no usable result in {self._used} tries. The last: {problem}"
            )


CUT_OFF = "the reply was cut off at its length limit (max_tokens), so none of it was used"
