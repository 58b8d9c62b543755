"""Sends ordinary Python calls through the gate: the methods of a `Governed` class, and any `@tool`."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from ferrule.catalog import marks
from ferrule.catalog.marks import RAW
from ferrule.catalog.scopes import remember_scope
from ferrule.gate.ambient import CALL, current
from ferrule.gate.pools import follow_into_pools
from ferrule.gate.routes import call_from_sync, operation_for

if TYPE_CHECKING:
    from ferrule.core.operation import Operation


follow_into_pools()


class Governed:
    """Every public method of a subclass is a tool, and calling it goes through the gate."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        remember_scope(cls)
        found: dict[str, Any] = {}
        for base in reversed(cls.__mro__[:-1]):
            # A plain mixin's methods have not been wrapped yet; ferrule's and libraries' are not tools.
            plain = not issubclass(base, Governed) and base.__module__.partition(".")[0] not in _NOT_MIXINS
            for name, member in vars(base).items():
                found[name] = member if base is cls or plain else None
        for name, member in found.items():
            if member is not None and (wrapped := cls._ferrule_govern(name, member)) is not member:
                setattr(cls, name, wrapped)

    @classmethod
    def _ferrule_govern(cls, name: str, member: Any) -> Any:
        function = member.__func__ if isinstance(member, staticmethod | classmethod) else member
        if not isinstance(function, FunctionType) or is_wrapper(function):
            return member
        if name.startswith("_") or marks.mark_of(function, marks.IS_HIDDEN):
            return member
        if member is function:
            return governed(function, name, takes_self=True)
        return type(member)(governed(function, name, takes_self=isinstance(member, classmethod)))

    if not TYPE_CHECKING:

        def __getattribute__(self, name: str) -> Any:
            value = object.__getattribute__(self, name)
            if name[0] == "_" or (type(value).__module__ == "builtins" and type(value) is not FunctionType):
                return value
            # A flow's own statements run again on a resume, so what they do to a tool must be a call.
            call = CALL.get()
            if call is None or call.operation.effect != "flow" or call.operation.kind == "cell":
                return value
            if name in getattr(type(self), marks.HIDDEN_NAMES, ()):
                return value
            from ferrule.gate.proxy import governing

            return governing(self, name, value)


_NOT_MIXINS = ("ferrule", "pydantic", "typing", "abc", "collections", "contextlib", "builtins")


def is_wrapper(function: Any) -> bool:
    """`functools.wraps` copies the note onto any decorator around the wrapper, which is not one."""
    raw = getattr(function, RAW, None)
    return raw is not None and getattr(function, "__wrapped__", None) is raw


def governed(raw: Callable[..., Any], name: str, *, takes_self: bool) -> Callable[..., Any]:
    known: WeakKeyDictionary[type, Operation] = WeakKeyDictionary()

    def route(args: tuple[Any, ...]) -> tuple[Operation | None, tuple[Any, ...]]:
        if takes_self and args:
            return operation_for(wrapper, name, args[0], known), args[1:]
        return (None if takes_self else operation_for(wrapper, name, None, known)), args

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        operation, rest = route(args)
        return await (current().call(operation, rest, kwargs) if operation else raw(*args, **kwargs))

    async def call_stream(*args: Any, **kwargs: Any) -> Any:
        operation, rest = route(args)
        items: Any = current().stream(operation, rest, kwargs) if operation else raw(*args, **kwargs)
        try:
            async for item in items:
                yield item
        finally:
            await items.aclose()

    def call_sync(*args: Any, **kwargs: Any) -> Any:
        operation, rest = route(args)
        return call_from_sync(operation, rest, kwargs) if operation else raw(*args, **kwargs)

    wrapper: Any = call_sync
    if inspect.iscoroutinefunction(raw):
        wrapper = call_async
    elif inspect.isasyncgenfunction(raw):
        wrapper = call_stream
    functools.update_wrapper(wrapper, raw)
    setattr(wrapper, RAW, raw)
    return wrapper  # type: ignore[no-any-return]


def _tool(function: Any = None, /, **facts: Any) -> Any:
    state_facts = marks.tool(**facts)

    def mark(member: Any) -> Any:
        if isinstance(condition := facts.get("approval"), str):
            from ferrule.gate.rules import check_condition

            check_condition(condition, f"@tool on {getattr(member, '__qualname__', member)}")
        member = state_facts(member)
        inner = member.__func__ if isinstance(member, staticmethod | classmethod | MethodType) else member
        if not isinstance(inner, FunctionType) or isinstance(member, MethodType):
            return member
        if is_wrapper(inner):
            state_facts(getattr(inner, RAW))
            return member
        wrapper = governed(inner, inner.__name__, takes_self=_takes_self(inner))
        return wrapper if inner is member else type(member)(wrapper)

    return mark if function is None else mark(function)


def _takes_self(function: FunctionType) -> bool:
    code = inspect.unwrap(function).__code__
    return code.co_argcount > 0 and code.co_varnames[0] in ("self", "cls")


if TYPE_CHECKING:
    tool = marks.tool
else:
    # Facts such as `approval=True` must hold for every caller, so what is marked is also governed.
    tool = functools.wraps(marks.tool)(_tool)
