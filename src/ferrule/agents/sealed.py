"""The live objects that never become handles."""

from __future__ import annotations

import asyncio
import inspect
import logging
from collections.abc import Iterable
from enum import Enum
from types import AsyncGeneratorType, CodeType, FrameType, GeneratorType, ModuleType, TracebackType
from typing import Any

from ferrule.catalog.marks import unwrap
from ferrule.catalog.members import View
from ferrule.core.codec import Portable
from ferrule.journal.values import LostValue
from ferrule.models.contract import LLMClient

PLACEHOLDER_END = ": not available to the code>"

# Each of these leads to the whole interpreter, to a key, or to a file of the host.
_KINDS = (
    *(type, ModuleType, FrameType, CodeType, TracebackType, GeneratorType, AsyncGeneratorType),
    *(asyncio.AbstractEventLoop, Portable, LLMClient, logging.Handler, logging.Manager),
)
# A partial gives up the function inside it, and ferrule's own machinery could approve the code's calls.
_MODULES = (
    *(
        "functools.",
        "weakref.",
        "operator.",
        "ferrule.core.operation.",
        "ferrule.agents.window.summaries.",
        "ferrule.agents.hooks.",
    ),
    *(f"ferrule.{package}." for package in ("gate", "journal", "store", "runtime", "catalog")),
)


def is_sealed(value: Any) -> bool:
    if isinstance(value, _KINDS) or inspect.isroutine(value) or inspect.isawaitable(value):
        return True
    return f"{type(value).__module__}.".startswith(_MODULES) and not isinstance(value, LostValue | Enum)


def is_hidden_by(holders: Iterable[Any], value: Any) -> bool:
    """Whether one of them hides this very object, which is then no less hidden elsewhere."""
    return any(unwrap(view.own.get(name)) is value for view in map(View, holders) for name in view.hidden())


def private_objects(agent: object) -> set[int]:
    """The ids of what the agent holds under a name with an underscore, and under no other."""
    own = list(View(agent).own.items())
    public = {id(unwrap(value)) for name, value in own if name[:1] != "_"}
    return {id(unwrap(value)) for _, value in own} - public


def placeholder(value: Any) -> str:
    return f"<{type(value).__name__}{PLACEHOLDER_END}"
