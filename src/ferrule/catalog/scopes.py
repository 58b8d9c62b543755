"""Finds the names that postponed annotations mention when they are not in the module's globals."""

from __future__ import annotations

import contextlib
import sys
from types import FrameType, FunctionType, ModuleType
from typing import Any

_SCOPE = "__ferrule_scope__"
_LOCALS = ".<locals>."
_TYPING_MODULES = frozenset({"types", "typing", "typing_extensions"})


def remember_scope(subject: Any) -> None:
    """Keep the types around a class or function that is being defined inside a function.

    That function may have returned by the time the annotations are read.
    """
    if _LOCALS not in getattr(subject, "__qualname__", ""):
        return
    names = _live_names(subject)
    holders = [subject]
    if isinstance(subject, type):
        names |= _types_among(vars(subject)) | {subject.__name__: subject}
        for member in vars(subject).values():
            function = getattr(member, "fget", member) if isinstance(member, property) else member
            while isinstance(function, FunctionType | staticmethod | classmethod):
                holders.append(function)
                function = getattr(function, "__wrapped__", None)
    for holder in holders:
        with contextlib.suppress(AttributeError, TypeError):
            setattr(holder, _SCOPE, names | vars(holder).get(_SCOPE, {}))


def globals_of(subject: Any) -> dict[str, Any]:
    if isinstance(subject, FunctionType):
        return subject.__globals__
    module = getattr(subject, "__module__", "")
    if isinstance(subject, type):
        # Code that was run by `exec` has no module, but its functions know their globals.
        for member in vars(subject).values():
            if isinstance(member, FunctionType) and member.__globals__.get("__name__", "builtins") == module:
                return member.__globals__
    return getattr(sys.modules.get(module), "__dict__", {})


def locals_of(subject: Any) -> dict[str, Any]:
    """The names between a class or function and its module: enclosing functions and classes."""
    qualified = getattr(subject, "__qualname__", "")
    names: dict[str, Any] = {}
    if _LOCALS in qualified:
        names = _live_names(subject) | getattr(subject, "__dict__", {}).get(_SCOPE, {})
    if isinstance(subject, FunctionType):
        for name, cell in zip(subject.__code__.co_freevars, subject.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # not assigned yet
                names[name] = cell.cell_contents
    for part in qualified.rpartition(_LOCALS)[2].split(".")[:-1]:
        outer = names.get(part, globals_of(subject).get(part))
        if isinstance(outer, type):
            names |= _types_among(vars(outer)) | _type_parameters(outer)
    if isinstance(subject, type):
        names |= _types_among(vars(subject)) | {subject.__name__: subject}
    return names | _type_parameters(subject)


def local_class(subject: Any, name: str) -> type | None:
    """The newest class of this name from a function around `subject` that has already returned."""
    outer = getattr(subject, "__qualname__", "").split(_LOCALS)[:-1]
    wanted = {_LOCALS.join([*outer[: depth + 1], name]) for depth in range(len(outer))}
    if outer:
        wanted.add(f"{subject.__qualname__.rpartition('.')[0]}.{name}")
    found, pending, seen = None, [object] if wanted else [], set()
    while pending:
        for cls in type.__subclasses__(pending.pop()):
            if id(cls) not in seen:
                seen.add(id(cls))
                pending.append(cls)
                if cls.__qualname__ in wanted and cls.__module__ == subject.__module__:
                    found = cls
    return found


def _live_names(subject: Any) -> dict[str, Any]:
    names: dict[str, Any] = {}
    frame: FrameType | None = sys._getframe(1)
    while frame:
        around = subject.__qualname__.startswith(frame.f_code.co_qualname + ".")
        if around and frame.f_globals.get("__name__", "builtins") == subject.__module__:
            is_function = subject.__qualname__.startswith(frame.f_code.co_qualname + _LOCALS)
            names = _types_among(frame.f_locals, numbers=is_function) | names
        frame = frame.f_back
    return names


def _types_among(names: Any, numbers: bool = False) -> dict[str, Any]:
    kinds = (type, ModuleType, int, float) if numbers else (type,)
    return {
        name: value
        for name, value in names.items()
        if isinstance(value, kinds) or type(value).__module__ in _TYPING_MODULES
    }


def _type_parameters(subject: Any) -> dict[str, Any]:
    parameters = getattr(subject, "__type_params__", ())
    return {each.__name__: each for each in parameters} if isinstance(parameters, tuple) else {}
