"""What models are told about an API, in full. `overview` has what fits a budget."""

from __future__ import annotations

from typing import Any

from ferrule.catalog.page import DEFAULT_DEPTH, Page
from ferrule.core.errors import InvalidCall


def doc(*objs: Any, concise: bool = False, inline_depth: int | None = None) -> str:
    """Describe objects, classes, functions, types and operations as Python stubs.

    No hidden member and no field's value is shown, and no property is run.

    Args:
        concise: Keep only the first line of each docstring.
        inline_depth: How many levels of the types and tools that they mention are described too.
    """
    depth = DEFAULT_DEPTH if inline_depth is None else inline_depth
    if not isinstance(depth, int) or depth < 0:
        raise InvalidCall(f"doc: inline_depth must be an integer of at least 0, got {inline_depth!r:.40}")
    return Page(concise=concise, depth=depth).render(objs)
