"""What a plugin's class, or an agent's factory, asks to be given."""

from __future__ import annotations

import inspect
from typing import Any

_NAMED = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)


def parameters_of(factory: Any) -> dict[str, bool]:
    """The parameters that can be given by name, and whether each is required."""
    is_class = isinstance(factory, type)
    try:
        written = inspect.signature(factory.__init__ if is_class else factory).parameters
    except (TypeError, ValueError):  # some functions written in C do not say
        return {}
    return {p.name: p.default is p.empty for p in list(written.values())[is_class:] if p.kind in _NAMED}
