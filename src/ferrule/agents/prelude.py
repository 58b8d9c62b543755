"""Runs the statements that stand before the final `...` of a generation method."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from types import CodeType
from typing import Any

from ferrule.catalog.hints import original_of
from ferrule.catalog.signature import signature_of
from ferrule.catalog.source import last_line


@dataclass(frozen=True, slots=True)
class Prelude:
    variables: dict[str, Any]
    """The method's local variables, with its arguments and without `self`."""
    returned: bool = False
    """Whether it returned before the `...`, so that there is nothing for the model to do."""
    value: Any = None


async def run_prelude(fn: Callable[..., Any], instance: object, arguments: dict[str, Any]) -> Prelude:
    """`arguments` are the validated ones. `instance` is None for a function that takes no `self`."""
    function = original_of(fn)
    own = () if instance is None else (instance,)
    args, kwargs = signature_of(function, method=bool(own)).unbind(arguments)
    # `...` does nothing, so the method itself is its prelude. A frame that is held keeps its
    # variables and its last line, which is why neither source nor rewriting is needed.
    coroutine = function(*own, *args, **kwargs)
    frame = coroutine.cr_frame
    value = await coroutine
    code = function.__code__
    foreign = code.co_freevars + code.co_varnames[: len(own)]
    variables = {name: held for name, held in frame.f_locals.items() if name not in foreign}
    return Prelude(variables, value is not None or frame.f_lineno != _last_line(code), value)


@functools.lru_cache(maxsize=1024)
def _last_line(code: CodeType) -> int:
    return last_line(code)
