"""Checks on the fields of a value, which may come from the sandbox. The sandbox imports this too."""

from __future__ import annotations

from typing import Any


def expect(owner: str, name: str, value: Any, *kinds: type, of: type | None = None) -> None:
    """Raise unless the value is one of `kinds`, and each item that it holds is an `of`."""
    if not isinstance(value, kinds) or (isinstance(value, bool) and bool not in kinds):
        wanted = " or ".join("None" if kind is type(None) else kind.__name__ for kind in kinds)
        raise TypeError(f"{owner}.{name} must be {wanted}, got {type(value).__name__}")
    items: Any = value if of and value is not None else ()
    for item in items:
        expect(owner, f"{name}[…]", item, of or object)
