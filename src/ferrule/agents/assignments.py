"""What the code does to fields, as operations: checked against the field's type, policed and recorded."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from ferrule.agents.changes import Change
from ferrule.agents.records import is_live
from ferrule.catalog.checks import check_for
from ferrule.catalog.layout import Field, class_attribute
from ferrule.catalog.members import View, prefix_of
from ferrule.catalog.nesting import held_value, is_tool_class
from ferrule.catalog.python import function_operation
from ferrule.core.operation import Effect, Operation, Verbatim
from ferrule.gate.governed import Governed
from ferrule.sandbox import Request

Arguments = dict[str, Any]


@dataclass(frozen=True)
class _Checked(Verbatim):
    check: Callable[[Arguments], Arguments]

    def validate(self, name: str, supplied: Any) -> Arguments:
        return self.check(dict(supplied))


def operation_for(
    target: Any, request: Request, args: list[Any], path: list[Any]
) -> tuple[Operation, Arguments]:
    """The operation for a `set`, `delete` or `change` request, and its arguments."""
    view, name = View(target), request.name
    label = f"{prefix_of(target)}.{name}"
    field = _changeable(view, request, label)
    if field.is_property:
        setter = function_operation(class_attribute(view.cls, name).fset.__get__(target), label, target)
        return setter, setter.signature.bind(label, args, {})
    if request.action == "delete":
        return _operation(label, target, lambda delete: delattr(target, name), dict), {"delete": True}
    if request.action == "change":
        change = Change(target, name, label, field.annotation)
        arguments = {"path": path, "method": request.method, "args": args}
        return _operation(label, target, change.apply, change.check), arguments

    def check(given: Arguments) -> Arguments:
        return {"value": check_for(field.annotation).validate(given["value"], label)}

    return _operation(label, target, lambda value: setattr(target, name, value), check), {"value": args[0]}


def _changeable(view: View, request: Request, label: str) -> Field:
    name, action = request.name, request.action
    field = view.field(name)
    if field is None:
        taken = view.hides(name) or hasattr(view.cls, name) or view.method(name)
        if action == "set" and isinstance(view.obj, Governed) and not taken:
            return Field(name=name)
        raise AttributeError(f"{view.cls.__name__!r} object has no field {name[:100]!r} that can be changed")
    if action != "change" and (not field.settable or is_tool_class(type(held_value(view, name)))):
        raise AttributeError(f"{label} cannot be assigned")
    if field.is_property and action != "set":
        raise AttributeError(f"{label} is computed; assign it a whole new value, or use a method")
    if field.annotation is Any and is_live(held := held_value(view, name)):
        return replace(field, annotation=type(held))
    return field


def _operation(
    label: str, target: Any, handler: Callable[..., None], check: Callable[[Arguments], Arguments]
) -> Operation:
    return Operation(
        name=label,
        handler=handler,
        signature=_Checked(check),
        effect=Effect.IDEMPOTENT,
        kind="field",
        mode="sync",
        inline=True,
        owner=target,
    )
