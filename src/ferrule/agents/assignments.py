"""What the code does to fields, as operations: checked against the field's type, policed and recorded."""

from __future__ import annotations

import copy
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from ferrule.agents.preview import visible_fields
from ferrule.catalog.checks import check_for
from ferrule.catalog.layout import class_attribute
from ferrule.catalog.members import View, prefix_of
from ferrule.catalog.nesting import held_value, is_tool_class
from ferrule.catalog.python import function_operation
from ferrule.catalog.reach import field_types
from ferrule.core.errors import InvalidCall
from ferrule.core.operation import Effect, Operation, Verbatim
from ferrule.core.records import is_model, is_record
from ferrule.gate.governed import Governed
from ferrule.gate.images import refill
from ferrule.sandbox import Request

_SEQUENCE = {"append", "extend", "insert", "remove", "pop", "clear", "reverse", "__setitem__", "__delitem__"}
_METHODS: dict[type, set[str]] = {
    list: _SEQUENCE | {"sort"},
    deque: _SEQUENCE | {"appendleft", "extendleft", "popleft", "rotate"},
    dict: {"update", "setdefault", "pop", "popitem", "clear", "__setitem__", "__delitem__"},
    set: {"add", "discard", "remove", "pop", "clear", "update"}
    | {"difference_update", "intersection_update", "symmetric_difference_update"},
}


@dataclass(frozen=True)
class _Checked(Verbatim):
    check: Callable[[dict[str, Any]], dict[str, Any]]

    def validate(self, name: str, supplied: Any) -> dict[str, Any]:
        return self.check(dict(supplied))


def operation_for(
    target: Any, request: Request, args: list[Any], path: list[Any]
) -> tuple[Operation, dict[str, Any]]:
    """The operation for a `set`, `delete` or `change` request, and its arguments."""
    view, name = View(target), request.name
    label, found = f"{prefix_of(target)}.{name}", view.field(name)
    is_new = found is None and request.action == "set" and isinstance(target, Governed)
    if found is None and not (
        is_new and not view.hides(name) and not hasattr(view.cls, name) and not view.method(name)
    ):
        raise AttributeError(f"{view.cls.__name__!r} object has no field {name[:100]!r} that can be changed")
    if (
        found
        and (not found.settable or is_tool_class(type(held_value(view, name))))
        and request.action != "change"
    ):
        raise AttributeError(f"{label} cannot be assigned")
    if found and found.is_property:
        if request.action != "set":
            raise AttributeError(f"{label} is computed; assign it a whole new value, or use a method")
        setter = function_operation(class_attribute(view.cls, name).fset.__get__(target), label, target)
        return setter, setter.signature.bind(label, args, {})
    annotation = found.annotation if found else Any

    def operation(
        handler: Callable[..., None], check: Callable[[dict[str, Any]], dict[str, Any]]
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

    if request.action == "delete":
        return operation(lambda delete: delattr(target, name), dict), {"delete": True}
    if request.action == "set":
        checked = check_for(annotation)
        assign = operation(
            lambda value: setattr(target, name, value),
            lambda given: {"value": checked.validate(given["value"], label)},
        )
        return assign, {"value": args[0]}
    change = _Change(target, name, label, annotation)
    return operation(change.apply, change.check), {"path": path, "method": request.method, "args": args}


@dataclass(frozen=True)
class _Change:
    target: Any
    name: str
    label: str
    annotation: Any

    def check(self, given: dict[str, Any]) -> dict[str, Any]:
        """Tries the change on a copy, and gives it with its arguments converted to the field's types."""
        path, method, args = given["path"], given["method"], given["args"]
        trail = self._trail(path)
        last = trail[-1]
        if method == "__setattr__":
            return given | {"args": self._checked_field(last, *args)}
        base = next((base for base in _METHODS if isinstance(last, base)), None)
        if base is None or (method not in _METHODS[base] and method != "__replace__"):
            raise InvalidCall(f"{self.label}: a {type(last).__name__} cannot be changed with {method[:40]}")
        # Validation does not look inside a record that is already built, so it starts below the last one.
        start = max((n + 1 for n, each in enumerate(trail[:-1]) if is_record(type(each))), default=0)
        annotation = (
            field_types(type(trail[start - 1])).get(path[start - 1], Any) if start else self.annotation
        )
        if annotation is Any:
            return given
        if method == "append" and start == len(path):
            with suppress(InvalidCall):  # the rest has been checked before
                if len(items := check_for(annotation).validate(list(args), self.label)) == len(args):
                    return given | {"args": list(items)}
        changed = copy.copy(last)
        _mutate(changed, method, args)
        whole = changed
        for holder, key in reversed(list(zip(trail[start:-1], path[start:], strict=True))):
            whole = _with(holder, key, whole)
        converted = check_for(annotation).validate(whole, self.label)
        for key in path[start:]:
            converted = _step(converted, key)
        same = converted == changed and repr(converted) == repr(changed)
        return given if same else given | {"method": "__replace__", "args": [converted]}

    def apply(self, path: list[Any], method: str, args: list[Any]) -> None:
        _mutate(self._trail(path)[-1], method, args)

    def _trail(self, path: Sequence[Any]) -> list[Any]:
        trail = [object.__getattribute__(self.target, self.name)]
        for key in path:
            trail.append(_step(trail[-1], key))
        return trail

    def _checked_field(self, record: Any, name: Any, value: Any) -> list[Any]:
        if not is_record(type(record)) or name not in visible_fields(record):
            raise AttributeError(f"{type(record).__name__!r} object has no field {str(name)[:100]!r}")
        if is_model(cls := type(record)):
            info = cls.model_fields.get(name)
            annotation = info.rebuild_annotation() if info else Any
        else:
            annotation = field_types(cls).get(name, Any)
        return [name, check_for(annotation).validate(value, f"{cls.__name__}.{name}")]


def _step(holder: Any, key: Any) -> Any:
    if is_record(type(holder)) and isinstance(key, str):
        if key not in (shown := visible_fields(holder)):
            raise AttributeError(f"{type(holder).__name__!r} object has no field {key[:100]!r}")
        return shown[key]
    if not isinstance(holder, list | dict | tuple | deque):
        raise InvalidCall(f"a {type(holder).__name__} is changed through its methods")
    return holder[key]


def _with(holder: Any, key: Any, item: Any) -> Any:
    changed = list(holder) if isinstance(holder, tuple) else copy.copy(holder)
    changed[key] = item
    return changed


def _mutate(container: Any, method: str, args: list[Any]) -> None:
    if method == "__replace__":
        refill(container, args[0])
    else:
        getattr(container, method)(*args)
