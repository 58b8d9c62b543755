"""A plain object on an agent, as a flow sees it: the same object, with its methods behind the gate."""

from __future__ import annotations

import sys
from enum import Enum
from types import FunctionType, ModuleType
from typing import Any

import wrapt

from ferrule.catalog.members import View, method_of, prefix_of
from ferrule.catalog.python import operation_of
from ferrule.core.codec import Portable
from ferrule.core.operation import Operation
from ferrule.core.records import is_model, is_secret
from ferrule.gate.ambient import enclosing_call
from ferrule.gate.governed import Governed, is_wrapper
from ferrule.gate.routes import call_from_sync


def governing(holder: object, name: str, value: Any) -> Any:
    """What a flow gets for the attribute `name`."""
    if type(value) is FunctionType:
        is_tool = name in vars(holder) and not is_wrapper(value) and method_of(holder, name)
        return _caller(operation_of(holder, name)) if is_tool else value
    if View(holder).hides(name) or not _is_tool_object(value):
        return value
    return Proxy(value)


def _is_tool_object(value: Any) -> bool:
    cls = type(value)
    if isinstance(value, Governed | Enum | Portable | ModuleType | type) or cls is Proxy:
        return False
    if cls.__module__.partition(".")[0] in sys.stdlib_module_names or is_model(cls) or is_secret(value):
        return False
    # Tables and arrays are values to compute with, not tools.
    computes = hasattr(cls, "__array__") or isinstance(value, str | int | float | tuple | list | dict | set)
    return not computes and bool(View(value).methods())


def _caller(operation: Operation) -> Any:
    def call(*args: Any, **kwargs: Any) -> Any:
        return call_from_sync(operation, args, kwargs)

    call.__name__ = operation.name.rpartition(".")[2]
    vars(call)["__ferrule_operation__"] = operation
    return call


class Proxy(wrapt.ObjectProxy):  # type: ignore[type-arg]
    @property
    def __ferrule_target__(self) -> Any:
        return self.__wrapped__

    def __getattr__(self, name: str) -> Any:
        target, call = self.__wrapped__, enclosing_call()
        if name[0] == "_" or call is None or call.operation.effect != "flow":
            return getattr(target, name)
        if method_of(target, name):
            return _caller(operation_of(target, name, prefix_of(target)))
        return governing(target, name, getattr(target, name))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.__wrapped__(*args, **kwargs)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)
