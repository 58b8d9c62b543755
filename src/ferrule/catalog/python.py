"""Turns Python methods, functions and properties into operations."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from types import MethodType
from typing import Any

from ferrule.catalog import hints, marks
from ferrule.catalog.layout import class_attribute, is_framework
from ferrule.catalog.marks import unwrap
from ferrule.catalog.members import View, prefix_of
from ferrule.catalog.signature import signature_of
from ferrule.core.errors import ConfigError, NotFound, nearest
from ferrule.core.operation import Effect, Operation


def operation_of(obj: Any, name: str, prefix: str | None = None) -> Operation:
    """The operation for one visible method. A hidden one is reported exactly as a missing one is."""
    view = View(obj)
    prefix = prefix or prefix_of(view.obj)
    if not view.hides(name):
        if supplied := view.supplied(prefix).get(name):
            return supplied
        if view.python_mode(name):
            return _method_operation(view, name, prefix)
    raise NotFound(f"{prefix} has no method {name[:100]}{nearest(name, view.methods())}")


def operations_of(obj: Any, prefix: str | None = None) -> list[Operation]:
    view = View(obj)
    prefix = prefix or prefix_of(view.obj)
    supplied = view.supplied(prefix)
    return [supplied.get(name) or _method_operation(view, name, prefix) for name in view.methods()]


def function_operation(fn: Callable[..., Any], name: str, owner: object | None = None) -> Operation:
    """The operation for any function or bound method, visible or not."""
    if not callable(fn):
        raise ConfigError(f"{name} must be a function, got a {type(fn).__name__}")
    return _operation(fn, name, unwrap(owner), _overridden_by(fn), {})


def property_operation(obj: Any, name: str, prefix: str | None = None) -> Operation:
    """The operation that reads a visible property."""
    view = View(obj)
    prefix = prefix or prefix_of(view.obj)
    found = view.field(name)
    if found is None or not found.is_property:
        known = [each.name for each in view.fields().values() if each.is_property]
        raise NotFound(f"{prefix} has no property {name[:100]}{nearest(name, known)}")
    member = class_attribute(view.cls, name)
    getter = MethodType(marks.function_under(member), view.obj)
    facts: dict[str, Any] = {"effect": Effect.READ}
    if isinstance(member, functools.cached_property):
        facts["handler"] = functools.partial(getattr, view.obj, name)
    return _operation(getter, f"{prefix}.{name}", view.obj, _definitions(view.cls, name), facts)


def bound_method(view: View, name: str) -> Any:
    """The method as a caller would get it, without going through the object's own attribute hooks."""
    if name in view.own:
        return view.own[name]
    member = class_attribute(view.cls, name)
    if isinstance(member, functools.singledispatchmethod):
        member = _dispatcher(member)
    if not hasattr(type(member), "__get__") or isinstance(member, functools.partial):
        return member
    return member.__get__(None if view.obj is view.cls else view.obj, view.cls)


@functools.lru_cache(maxsize=256)
def _dispatcher(member: Any) -> Any:
    """Dispatch needs its first argument by position, and its bound form still lists `self`."""

    @functools.wraps(member.func)
    def dispatch(*args: Any, **kwargs: Any) -> Any:
        bound = inspect.signature(member.func).bind(*args, **kwargs)
        return member.__get__(args[0], type(args[0]))(*bound.args[1:], **bound.kwargs)

    return dispatch


def _method_operation(view: View, name: str, prefix: str) -> Operation:
    method, inherited = bound_method(view, name), _definitions(view.cls, name)
    if name in view.own:
        inherited += _overridden_by(method)
    return _operation(method, f"{prefix}.{name}", view.obj, inherited, {})


def _overridden_by(fn: Any) -> list[Any]:
    if not isinstance(fn, MethodType):
        return []
    return _definitions(View(fn.__self__).cls, getattr(fn, "__name__", ""))


def _definitions(cls: type, name: str) -> list[Any]:
    """Each definition of a name in a class's ancestry, the oldest first."""
    return [
        base.__dict__[name]
        for base in reversed(cls.__mro__)
        if name in base.__dict__ and not is_framework(base)
    ]


def _operation(fn: Any, name: str, owner: Any, inherited: list[Any], defaults: dict[str, Any]) -> Operation:
    handler = without_gate(fn)
    signature = signature_of(handler)
    facts = {"handler": handler, "mode": signature.mode, **defaults}
    for member in (*inherited, fn):
        facts.update(marks.mark_of(member, marks.FACTS) or ())
    if getattr(fn, "__ferrule_generation__", False) is True or signature.generates:
        facts.update(kind="generation", effect=Effect.FLOW, mode="async")
    if "reconcile" in facts:
        instance = unwrap(handler.__self__) if isinstance(handler, MethodType) else owner
        facts["reconcile"] = _reconciler(facts["reconcile"], instance, name)
    return Operation(
        name=name,
        signature=signature,
        description=signature.description or _nearest_description(inherited),
        owner=owner,
        source=signature.source,
        **facts,
    )


def without_gate(fn: Any) -> Any:
    """The callable without the wrapper that sends it through the gate."""
    raw = marks.mark_of(fn, marks.RAW)
    # `functools.wraps` copies the note onto any decorator around that wrapper, which must still run.
    if raw is not None and marks.mark_of(marks.mark_of(fn, "__wrapped__"), marks.RAW) is raw:
        raw = None
    if isinstance(fn, MethodType):
        return MethodType(marks.function_under(raw) if raw else fn.__func__, unwrap(fn.__self__))
    return marks.function_under(raw) if raw else fn


def inherited_description(cls: type, name: str) -> str:
    """The docstring of the method that an override without one replaces."""
    return _nearest_description(_definitions(cls, name))


def _nearest_description(definitions: list[Any]) -> str:
    texts = (hints.original_of(marks.function_under(member)).__doc__ for member in reversed(definitions))
    return inspect.cleandoc(next((text for text in texts if isinstance(text, str) and text), ""))


def _reconciler(given: Any, instance: Any, operation: str) -> Callable[[str], Any]:
    if isinstance(given, str):
        given_name, given = given, getattr(instance, given, None)
        if not callable(given):
            raise ConfigError(
                f"{operation}: reconcile names {given_name}, which is not a method of its object"
            )
    function = without_gate(given.__func__ if isinstance(given, staticmethod) else given)
    wanted = signature_of(function).required_positional
    if wanted == 2 and instance is not None:
        return MethodType(function, instance)
    if wanted > 1:
        raise ConfigError(f"{operation}: reconcile must take (key), or (self, key) on a method")
    reconcile: Callable[[str], Any] = function
    return reconcile
