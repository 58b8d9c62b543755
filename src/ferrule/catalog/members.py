"""What is visible on an object. Nothing here runs a property or a `__getattr__`.

Each function also takes a class, and then tells what its instances have in common.
"""

from __future__ import annotations
import __future__

import functools
import re
from collections.abc import Mapping
from dataclasses import dataclass
from types import FunctionType, ModuleType
from typing import Any

from ferrule.catalog import hints, marks
from ferrule.catalog.layout import Field, Layout, Mode, hiding_in, is_function, layout_of, mode_of
from ferrule.catalog.marks import unwrap
from ferrule.core.operation import Operation

_NOTHING: Mapping[str, Any] = {}


@dataclass(frozen=True, slots=True)
class Members:
    methods: dict[str, Mode]
    fields: dict[str, Field]


class View:
    """One look at an object: what its class declares, and what the instance holds now."""

    __slots__ = ("cls", "layout", "obj", "own")

    def __init__(self, obj: Any) -> None:
        self.obj = obj = unwrap(obj)
        self.cls: type = obj if isinstance(obj, type) else type(obj)
        self.layout: Layout = layout_of(self.cls)
        self.own: Mapping[str, Any] = _NOTHING
        if obj is not self.cls and self.cls.__dictoffset__:
            self.own = vars(obj)
            if hasattr(self.cls, "__pydantic_extra__") and (
                extra := getattr(obj, "__pydantic_extra__", None)
            ):
                self.own = {**self.own, **extra}

    def supplied(self, prefix: str | None = None) -> Mapping[str, Operation]:
        """The operations that the object makes itself, hidden ones included."""
        if self.obj is self.cls or not hasattr(self.cls, "__ferrule_operations__"):
            return _NOTHING
        supplied: Mapping[str, Operation] = self.obj.__ferrule_operations__(prefix or prefix_of(self.cls))
        return supplied

    def hides(self, name: str) -> bool:
        if name[:1] == "_":
            return True
        for overrides in (self.own.get(marks.OVERRIDES), getattr(self.cls, marks.OVERRIDES, None)):
            if overrides and name in overrides:
                return bool(overrides[name])
        if name in self.layout.hidden or name in self.own.get(marks.HIDDEN_NAMES, ()):
            return True
        return name in self.own and _is_marked_hidden(self.own[name])

    def python_mode(self, name: str) -> Mode | None:
        """The mode of a Python method or function attribute, whether hidden or not."""
        declared = self.layout.methods.get(name)
        if name not in self.own:
            return declared
        value = unwrap(self.own[name])
        if not callable(value) or isinstance(value, type):
            return None
        # A callable object with methods of its own is a nested tool, unless it stands in for a method.
        if declared or is_function(value) or not layout_of(type(value)).methods:
            return mode_of(value)
        return None

    def method(self, name: str) -> Mode | None:
        if self.hides(name):
            return None
        supplied = self.supplied()
        return supplied[name].mode if name in supplied else self.python_mode(name)

    def methods(self) -> dict[str, Mode]:
        found = dict(self.layout.methods)
        for name in self.own_names():
            if mode := self.python_mode(name):
                found[name] = mode
            else:
                found.pop(name, None)
        found.update((name, operation.mode) for name, operation in self.supplied().items() if name[:1] != "_")
        for name in self.hidden():
            found.pop(name, None)
        return found

    def field(self, name: str) -> Field | None:
        if self.hides(name) or self.python_mode(name) or name in self.supplied():
            return None
        known = self.layout.fields.get(name)
        return known or (Field(name=name, settable=not self.layout.frozen) if name in self.own else None)

    def fields(self) -> dict[str, Field]:
        names = dict.fromkeys([*self.layout.fields, *self.own_names()])
        return {name: found for name in names if (found := self.field(name))}

    def hidden(self) -> frozenset[str]:
        candidates = self.layout.hidden.union(
            self.own_names(),
            self.own.get(marks.HIDDEN_NAMES, ()),
            self.own.get(marks.OVERRIDES, ()),
            getattr(self.cls, marks.OVERRIDES, ()),
        )
        return frozenset(name for name in candidates if name[:1] != "_" and self.hides(name))

    def own_names(self) -> list[str]:
        return [name for name in list(self.own) if isinstance(name, str) and name[:1] != "_"]


def members(obj: Any) -> Members:
    view = View(obj)
    return Members(view.methods(), view.fields())


def method_of(obj: Any, name: str) -> Mode | None:
    """How a visible method or function attribute is called, or None if there is no such thing."""
    return View(obj).method(name)


def methods_of(obj: Any) -> dict[str, Mode]:
    return View(obj).methods()


def field_of(obj: Any, name: str) -> Field | None:
    """A visible field or property. A declared field counts even before it has a value."""
    return View(obj).field(name)


def hidden_names(obj_or_cls: Any) -> frozenset[str]:
    """The public names that are marked as hidden. Names with an underscore are hidden without a mark."""
    return View(obj_or_cls).hidden()


def unsaved_names(obj: Any) -> frozenset[str]:
    """The fields that are marked `nosnapshot`, private ones too."""
    return View(obj).layout.unsaved


def module_names(module_globals: Mapping[str, Any]) -> dict[str, Any]:
    """The names of a module that a model may see."""
    concealed = set(module_globals.get(marks.HIDDEN_NAMES, ()))
    if written := _module_annotations(module_globals):
        here = FunctionType(module_names.__code__.replace(co_qualname="module"), dict(module_globals))
        concealed.update(name for name, each in written.items() if hiding_in(hints.resolve(each, here)))
    return {
        name: value
        for name, value in list(module_globals.items())
        if name.isidentifier() and name[0] != "_" and name not in concealed
        if not _is_marked_hidden(value) and not isinstance(value, __future__._Feature)
    }


def _module_annotations(module_globals: Mapping[str, Any]) -> Mapping[str, Any]:
    if annotate := module_globals.get("__annotate__"):  # Python 3.14 evaluates them on demand
        import importlib

        library = importlib.import_module("annotationlib")
        return dict(library.call_annotate_function(annotate, library.Format.FORWARDREF))
    return dict(module_globals.get("__annotations__", ()))


def _is_marked_hidden(value: Any) -> bool:
    return callable(value) and marks.mark_of(value, marks.IS_HIDDEN) is True


def prefix_of(obj_or_cls: Any) -> str:
    """The first part of its operations' names: `Support` gives `support`, `HTTPClient` `http_client`."""
    obj = unwrap(obj_or_cls)
    named = isinstance(obj, type | ModuleType)
    return _snake_case(obj.__name__.rpartition(".")[2] if named else type(obj).__name__)


@functools.lru_cache(maxsize=4096)
def _snake_case(name: str) -> str:
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name.partition("[")[0])
    return words.lower().strip("_") or "object"
