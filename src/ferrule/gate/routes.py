"""Finds the operation behind a governed function, at the moment it is called."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, MutableMapping, Sequence
from types import MethodType
from typing import Any

from ferrule.catalog.marks import unwrap
from ferrule.catalog.members import prefix_of
from ferrule.catalog.python import function_operation
from ferrule.core.bridge import block
from ferrule.core.operation import Operation
from ferrule.core.records import module_name
from ferrule.gate.ambient import CALL, current
from ferrule.gate.paths import attributes_of

SHARED = "_ferrule_shared"
"""On a kernel's tool or plugin: gives the operation for a marked method that was reached past its proxy."""


def operation_for(
    wrapper: Any, name: str, instance: Any, known: MutableMapping[type, Operation]
) -> Operation | None:
    """None where the call is already inside the gate: by `super()`, a property or an outer decorator.

    `known` keeps the wrapper's operation for each class, without an object.
    """
    instance = unwrap(instance)
    owner = None if isinstance(instance, type) else instance
    if shared := attributes_of(owner).get(SHARED):
        return shared(name)  # type: ignore[no-any-return]
    if call := CALL.get():
        inside = call.operation
        if inside.name.rpartition(".")[2] == name and (owner is None or inside.owner is owner):
            handler = getattr(inside.handler, "__func__", inside.handler)
            same_family = owner is not None or inspect.unwrap(handler) is inspect.unwrap(wrapper)
            if same_family and handler is not wrapper.__ferrule_raw__:
                return None
    raw = wrapper.__ferrule_raw__
    if owner is not None and (unbound := known.get(type(owner))):
        return unbound.bound(MethodType(raw, owner), owner)
    if owner is not None and isinstance(inspect.getattr_static(type(owner), name, None), property):
        return None
    if instance is None:
        return function_operation(wrapper, f"{prefix_for(wrapper)}.{name}")
    operation = function_operation(MethodType(wrapper, instance), f"{prefix_of(instance)}.{name}", owner)
    if owner is not None and operation.reconcile is None:
        known[type(owner)] = operation.bound(raw, None)
    return operation


def prefix_for(function: Any) -> str:
    """A static method goes by its class, and a function by its module."""
    *outer, _ = function.__qualname__.rpartition("<locals>.")[2].split(".")
    if outer:
        return prefix_of(type(outer[-1], (), {}))
    return module_name(function.__module__ or "main").rpartition(".")[2].strip("_")


def call_from_sync(operation: Operation, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    if operation.mode == "async":  # a sync decorator around an async function
        return current().call(operation, args, kwargs)
    if operation.mode == "stream":
        return current().stream(operation, args, kwargs)
    return block(current().call(operation, args, kwargs))
