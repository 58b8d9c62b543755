"""`doc()`: the host describes what is its own, and the sandbox the rest."""

from __future__ import annotations

import inspect
from typing import Any

from ferrule.sandbox.guest.handles import Handle, Method
from ferrule.sandbox.guest.link import LINK
from ferrule.sandbox.guest.records import StandIn
from ferrule.sandbox.guest.values import CODEC, key_of
from ferrule.sandbox.output import clip

MAX_MEMBERS = 150
MAX_DOCSTRING = 4_000


def doc(*objects: Any, **options: Any) -> str:
    """Describe objects, methods and types: their signatures and docstrings."""
    subjects = [type(each) if isinstance(each, StandIn) else each for each in objects]
    remote = [each for each in subjects if _is_hosts(each)]
    parts = [_summary(each) for each in subjects if not _is_hosts(each)]
    if remote or not objects:
        kwargs = {name: CODEC.encode(value) for name, value in options.items()}
        parts.insert(0, CODEC.decode(LINK.ask("doc", args=CODEC.encode(remote), kwargs=kwargs)))
    return "\n\n".join(parts)


def _is_hosts(value: Any) -> bool:
    return isinstance(value, Handle | Method | str) or key_of(value) is not None


def _summary(value: Any) -> str:
    if not (inspect.ismodule(value) or inspect.isclass(value) or inspect.isroutine(value)):
        value = type(value)
    lines = [_heading(value.__name__, value), clip(inspect.getdoc(value) or "", MAX_DOCSTRING)]
    if not inspect.isroutine(value):
        names = [name for name in getattr(value, "__all__", dir(value)) if not name.startswith("_")]
        for name in names[:MAX_MEMBERS]:
            member = getattr(value, name, None)
            first = (inspect.getdoc(member) or "").partition("\n")[0] if callable(member) else ""
            lines.append(f"  {_heading(name, member)[:200]}{first and '  # '}{first}")
        if len(names) > MAX_MEMBERS:
            lines.append(f"  and {len(names) - MAX_MEMBERS} more; dir() lists them")
    return "\n".join(filter(None, lines))


def _heading(name: str, value: Any) -> str:
    try:
        return f"{name}{inspect.signature(value)}"
    except (TypeError, ValueError):
        return name
