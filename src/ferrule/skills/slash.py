"""Marks a skill's method as a /command, and reads what the user types after one."""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar, overload

from ferrule.catalog.marks import function_under
from ferrule.catalog.signature import FunctionSignature
from ferrule.core.errors import ConfigError, InvalidCall

F = TypeVar("F", bound=Callable[..., Any])

MARK = "__ferrule_slash__"
_PLACEHOLDER = re.compile(r"\$ARGUMENTS(?:\[(\d{1,3})\])?")


@dataclass(frozen=True, slots=True)
class SlashCommandResult:
    """A command that the user gave, and what came of it."""

    command: str
    args: str = ""
    value: Any = None
    text: str = ""
    allowed_tools: tuple[str, ...] | None = None
    """All that may be called in its turn, if there is a limit."""
    skill: str = ""
    """The agent's field that holds the skill."""


@dataclass(frozen=True, slots=True)
class Mark:
    name: str
    argument_hint: str
    completions: tuple[str, ...]
    output_to_agent: bool


@overload
def slash_command(name: F, /) -> F: ...
@overload
def slash_command(
    name: str | None = None,
    *,
    argument_hint: str | None = None,
    completions: Iterable[str] = (),
    output_to_agent: bool = True,
) -> Callable[[F], F]: ...
def slash_command(
    name: Any = None,
    *,
    argument_hint: str | None = None,
    completions: Iterable[str] = (),
    output_to_agent: bool = True,
) -> Any:
    """Let the user call a skill's method as /name. It takes `args: str`, or typed parameters.

    Args:
        name: With none, the method's.
        output_to_agent: Whether the result starts a turn. If not, only the user sees it.
    """
    if not isinstance(name, str | None):
        return slash_command()(name)
    offered = (completions,) if isinstance(completions, str) else tuple(map(str, completions))

    def mark(method: F) -> F:
        function = function_under(method)
        chosen = (function.__name__ if name is None else name).removeprefix("/").lower()
        if not re.fullmatch(r"[\w-]{1,64}", chosen):
            raise ConfigError(
                f"@slash_command: a name is 1 to 64 letters, digits or dashes, got {name!r:.80}"
            )
        setattr(function, MARK, Mark(chosen, argument_hint or "", offered, output_to_agent))
        return method

    return mark


def arguments_for(command: str, signature: FunctionSignature, typed: str) -> tuple[list[str], dict[str, str]]:
    """A lone text parameter gets the whole line. Others get its words, by position or as `name=value`."""
    parameters = signature.parameters
    if len(parameters) == 1:
        [(name, only)] = parameters.items()
        if only.kind is only.POSITIONAL_OR_KEYWORD and (
            only.annotation in (str, str | None) or name == "args"
        ):
            return [typed] if typed or (name == "args" and only.default is only.empty) else [], {}
    try:
        words = shlex.split(typed)
    except ValueError as error:
        raise InvalidCall(f"/{command}: {str(error).lower()}") from None
    named = [word for word in words if "=" in word and word.partition("=")[0] in parameters]
    return [word for word in words if word not in named], dict(word.split("=", 1) for word in named)


def filled_in(guide: str, typed: str) -> str:
    """`$ARGUMENTS` is what was typed, and `$ARGUMENTS[0]` its first word."""
    try:
        words = shlex.split(typed)
    except ValueError:
        words = typed.split()
    return _PLACEHOLDER.sub(lambda found: "".join(words[int(found[1]) :][:1]) if found[1] else typed, guide)
