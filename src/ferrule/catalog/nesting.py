"""The tool objects that an object holds in its fields, such as `self.shell`."""

from __future__ import annotations

from collections.abc import Iterator
from types import MemberDescriptorType, ModuleType
from typing import Any

from ferrule.catalog.layout import class_attribute, is_standard, layout_of
from ferrule.catalog.marks import unwrap
from ferrule.catalog.members import View
from ferrule.catalog.python import bound_method, without_gate
from ferrule.catalog.reach import is_data_type
from ferrule.catalog.signature import FunctionSignature, signature_of
from ferrule.core.codec import Portable

MAX_DEPTH = 3


def held_value(view: View, name: str) -> Any:
    """What a field holds, or None if only running some code could tell."""
    if name in view.own:
        return unwrap(view.own[name])
    value = class_attribute(view.cls, name)
    if isinstance(value, MemberDescriptorType) and view.obj is not view.cls:
        return unwrap(getattr(view.obj, name, None))
    return None if hasattr(type(value), "__get__") else unwrap(value)


def is_tool_class(cls: type) -> bool:
    """Whether its instances are there to be called, rather than to be read as data."""
    if hasattr(cls, "__ferrule_doc__") or hasattr(cls, "__ferrule_operations__"):
        return True
    if hasattr(cls, "_ferrule_govern"):  # an agent, even one that is a dataclass
        return True
    if is_standard(cls) or issubclass(cls, str | Portable | ModuleType | type | BaseException):
        return False
    return not is_data_type(cls) and not hasattr(cls, "get_secret_value") and bool(layout_of(cls).methods)


def held_tools(view: View) -> Iterator[tuple[str, View]]:
    for name, field in view.fields().items():
        value = None if field.is_property else held_value(view, name)
        if value is not None and is_tool_class(type(value)):
            yield name, View(value)


def nested_tools(view: View) -> list[tuple[str, View]]:
    """Each tool object within `MAX_DEPTH` fields of this one, once, by its shortest dotted path."""
    found, seen = [("", view)], {id(view.obj)}
    for path, holder in found:
        if path.count(".") < MAX_DEPTH:
            for name, held in held_tools(holder):
                if id(held.obj) not in seen:
                    seen.add(id(held.obj))
                    found.append((f"{path}.{name}", held))
    return [(path[1:], held) for path, held in found[1:]]


def method_signature(view: View, name: str) -> FunctionSignature:
    """The signature of a Python method as its callers see it, also when the view is of a class."""
    method = bound_method(view, name)
    member = class_attribute(view.cls, name)
    unbound = view.obj is view.cls and not isinstance(member, staticmethod | classmethod)
    return signature_of(without_gate(method), method=unbound)


def annotations_of(view: View) -> Iterator[Any]:
    """The annotations of the visible methods and fields."""
    supplied = view.supplied()
    for name in view.methods():
        if name not in supplied:
            signature = method_signature(view, name)
            yield from (each.annotation for each in signature.parameters.values())
            yield signature.returns
    yield from (field.inferred for field in view.fields().values())
