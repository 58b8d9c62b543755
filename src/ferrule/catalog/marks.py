"""The marks that users put on their code: `tool`, `hidden`, `spec` and `nosnapshot`.

A mark only leaves a note on what it is given. It never wraps it, so the order of decorators is free.
"""

from __future__ import annotations

import dis
import functools
import math
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from types import FrameType
from typing import Any, TypeVar, overload

from ferrule.catalog.scopes import remember_scope
from ferrule.core.errors import ConfigError, nearest
from ferrule.core.operation import Effect

T = TypeVar("T")

FACTS = "__ferrule_tool__"
"""On a function: what `@tool` said about it."""
IS_HIDDEN = "__ferrule_is_hidden__"
"""On a function or class: True from `@hidden`, False from `@spec(hidden=False)`."""
HIDDEN_NAMES = "__ferrule_hidden__"
"""In a class or module: names that it hides."""
RAW = "__ferrule_raw__"
"""On the wrapper that sends a function through the gate: that function."""
OVERRIDES = "__ferrule_spec__"
"""On an object or class: what `spec(obj, name, hidden=...)` said, by name."""


def function_under(member: Any) -> Any:
    """The function inside a static method, class method or property."""
    while True:
        if isinstance(member, staticmethod | classmethod):
            member = member.__func__
        elif isinstance(member, property):
            member = member.fget
        elif isinstance(member, functools.cached_property | functools.singledispatchmethod):
            member = member.func
        else:
            return member


def mark_of(member: Any, mark: str) -> Any:
    """The note that a mark left on this very member, if any."""
    target = function_under(member)
    target = getattr(target, "__func__", target) if type(target).__name__ == "method" else target
    notes = getattr(target, "__dict__", None)
    return notes.get(mark) if hasattr(notes, "get") and notes is not None else None


def _leave(member: Any, mark: str, note: Any, by: str) -> None:
    try:
        setattr(function_under(member), mark, note)
    except (AttributeError, TypeError):
        name = getattr(member, "__qualname__", type(member).__name__)
        raise ConfigError(
            f"{by} cannot mark {name}; put it on a function of your own that calls it"
        ) from None


@overload
def tool(function: T, /) -> T: ...
@overload
def tool(
    *,
    effect: Effect | str | None = None,
    approval: bool | str | None = None,
    timeout_s: float | None = None,
    inline: bool | None = None,
    destructive: bool | None = None,
    forwards: bool | None = None,
    reconcile: Callable[..., Any] | str | None = None,
    prompt: bool | None = None,
    resource: str | None = None,
) -> Callable[[T], T]: ...
def tool(function: Any = None, /, **given: Any) -> Any:
    """State facts about a tool. A public method is a tool without this.

    Args:
        effect: `read`, `idempotent`, `once` (the default) or `flow`.
        approval: True, or a CEL condition such as `args.amount > 50`, to ask a person first.
        timeout_s: How long one call may take.
        inline: Run a sync tool on the calling thread.
        destructive: Tell policy rules and clients that it removes or overwrites something.
        forwards: This flow only hands its call to another tool, so from outside it is a call and not a run.
        reconcile: Finds the outcome of a call that was cut off, from its idempotency key: a function
            `(self, key)` or `(key)`, or the name of a method.
        prompt: Also offer it to MCP clients as a prompt. It is then a `read`.
        resource: Also offer it, as a `read`, under this URI, such as `shop://orders/{order_id}`.
    """
    facts = {name: value for name, value in given.items() if value is not None}
    for name, value in facts.items():
        _check_fact(name, value)
    if (facts.get("prompt") or "resource" in facts) and facts.setdefault("effect", "read") != "read":
        raise ConfigError("@tool: clients fetch prompts and resources unasked, so the effect must be read")
    if "effect" in facts:
        facts["effect"] = Effect(facts["effect"])

    def mark(member: Any) -> Any:
        target = function_under(member)
        if isinstance(target, type) or not (callable(target) or isinstance(target, functools.partialmethod)):
            raise ConfigError(
                f"@tool goes on a function, method or property, got {member!r:.60}; "
                'facts are named, as in @tool(effect="read")'
            )
        _leave(member, FACTS, (mark_of(member, FACTS) or {}) | facts, "@tool")
        remember_scope(target)
        return member

    return mark if function is None else mark(function)


def _is_seconds(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 < value < math.inf


def _is_uri_template(value: Any) -> bool:
    pattern = r"[A-Za-z][\w+.-]*:(?:[^\s{}]|\{\+?\w+\})+"
    return isinstance(value, str) and re.fullmatch(pattern, value) is not None


_RULES: dict[str, tuple[Callable[[Any], bool], str]] = {
    "effect": (lambda value: value in list(Effect), "read, idempotent, once or flow"),
    "approval": (
        lambda value: isinstance(value, bool) or (isinstance(value, str) and bool(value.strip())),
        'True, False or a condition such as "args.amount > 50"',
    ),
    "timeout_s": (_is_seconds, "a number of seconds above 0"),
    "inline": (lambda value: isinstance(value, bool), "True or False"),
    "destructive": (lambda value: isinstance(value, bool), "True or False"),
    "forwards": (lambda value: isinstance(value, bool), "True or False"),
    "prompt": (lambda value: isinstance(value, bool), "True or False"),
    "resource": (_is_uri_template, 'a URI such as "shop://orders/{order_id}"'),
    "reconcile": (
        lambda value: callable(value) or (isinstance(value, str) and value.isidentifier()),
        "a function or the name of a method",
    ),
}


def _check_fact(name: str, value: Any) -> None:
    if name not in _RULES:
        raise ConfigError(f"@tool has no fact named {name}{nearest(name, _RULES)}")
    fits, wanted = _RULES[name]
    if not fits(value):
        hint = nearest(value, map(str, Effect)) if name == "effect" and isinstance(value, str) else ""
        raise ConfigError(f"@tool: {name} must be {wanted}, got {value!r:.60}{hint}")


class _Hidden:
    """Keeps something from models and outside callers.

    Use it as `@hidden`, as `Annotated[T, hidden]`, or as `with hidden:` around imports and definitions.
    """

    def __init__(self) -> None:
        self._open: dict[FrameType, list[tuple[int, dict[str, Any]]]] = {}

    def __call__(self, member: T) -> T:
        _leave(member, IS_HIDDEN, True, "@hidden")
        return member

    def __enter__(self) -> None:
        frame = sys._getframe(1)
        self._open.setdefault(frame, []).append((frame.f_lasti, dict(frame.f_locals)))

    def __exit__(self, *_: object) -> None:
        frame = sys._getframe(1)
        start, before = self._open[frame].pop()
        if not self._open[frame]:
            del self._open[frame]
        names = frame.f_locals
        bound = {name for name, value in names.items() if name not in before or before[name] is not value}
        # Importing a name a second time changes nothing in the namespace, so the code is read too.
        bound.update(
            step.argval
            for step in dis.get_instructions(frame.f_code)
            if step.opname == "STORE_NAME" and start < step.offset < frame.f_lasti
        )
        names[HIDDEN_NAMES] = frozenset(bound).union(names.get(HIDDEN_NAMES, ()))

    def __repr__(self) -> str:
        return "hidden"

    def __reduce__(self) -> str:
        return "hidden"


class _NoSnapshot:
    """`Annotated[T, nosnapshot]` keeps a field out of the saved state."""

    def __repr__(self) -> str:
        return "nosnapshot"

    def __reduce__(self) -> str:
        return "nosnapshot"


hidden = _Hidden()
nosnapshot = _NoSnapshot()


@dataclass(frozen=True, slots=True)
class Spec:
    """What `spec(hidden=...)` gives: a decorator that also works inside `Annotated`."""

    hidden: bool

    def __call__(self, member: T) -> T:
        _check_revealable(getattr(function_under(member), "__name__", ""), self.hidden)
        _leave(member, IS_HIDDEN, self.hidden, "@spec")
        return member


@overload
def spec(*, hidden: bool) -> Spec: ...
@overload
def spec(owner: object, name: str, /, *, hidden: bool) -> None: ...
def spec(owner: Any = None, name: str | None = None, /, *, hidden: bool) -> Spec | None:
    """Reveal or hide a member: as a decorator, or for one object with `spec(self, "name", hidden=False)`."""
    if not isinstance(hidden, bool):
        raise ConfigError(f"spec: hidden must be True or False, got {hidden!r:.60}")
    if owner is None and name is None:
        return Spec(hidden)
    if not isinstance(name, str):
        raise ConfigError('spec needs the name of a member, as in spec(self, "context", hidden=False)')
    _check_revealable(name, hidden)
    owner = unwrap(owner)
    if isinstance(owner, type):
        setattr(owner, OVERRIDES, getattr(owner, OVERRIDES, {}) | {name: hidden})
    elif hasattr(owner, "__dict__"):
        vars(owner)[OVERRIDES] = vars(owner).get(OVERRIDES, {}) | {name: hidden}
    else:
        raise ConfigError(f"spec: a {type(owner).__name__} has no __dict__; pass its class instead")
    return None


def _check_revealable(name: str, hidden: bool) -> None:
    if name.startswith("_") and not hidden:
        raise ConfigError(f"spec: {name} cannot be revealed, because it starts with an underscore; rename it")


def unwrap(obj: Any) -> Any:
    """The real object behind one of ferrule's proxies. No code of any other object runs."""
    return obj.__ferrule_target__ if hasattr(type(obj), "__ferrule_target__") else obj
