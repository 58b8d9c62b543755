"""Names a live object by where it hangs on an agent, which still means something in another process."""

from __future__ import annotations

from typing import Any

from ferrule.catalog.marks import unwrap

MAX_DEPTH = 3
MAX_SEARCHED = 2000


def attributes_of(holder: object) -> dict[str, Any]:
    """The object's own `__dict__`, read without running any of its code."""
    try:
        held = object.__getattribute__(holder, "__dict__")
    except (AttributeError, TypeError):
        return {}
    return held if isinstance(held, dict) else {}


def path_to(agent: object, target: object) -> str | None:
    """Such as `shop.ledger`; empty for the agent itself."""
    target = unwrap(target)
    if target is agent:
        return ""
    level, budget = [("", agent)], MAX_SEARCHED
    for _ in range(MAX_DEPTH):
        deeper = []
        for path, holder in level:
            for name, value in _held_by(holder):
                if unwrap(value) is target:
                    return path + name
                if (budget := budget - 1) < 0:
                    return None
                if type(value).__module__ != "builtins":
                    deeper.append((f"{path}{name}.", unwrap(value)))
        level = deeper
    return None


def object_at(agent: object, path: str) -> Any:
    """None if nothing is there."""
    found = agent
    for name in filter(None, path.split(".")):
        found = unwrap(dict(_held_by(found)).get(name))
    return found


def _held_by(holder: object) -> list[tuple[str, Any]]:
    """Its attributes, then the objects that its classes hold."""
    held = dict(attributes_of(holder))
    for cls in type(holder).__mro__[:-1]:
        for name, value in vars(cls).items():
            if not name.startswith("__") and not hasattr(type(value), "__get__"):
                held.setdefault(name, value)
    return [(name, value) for name, value in held.items() if not name.startswith("_ferrule")]
