"""A change made inside a field's value, such as `self.carts["a"].items.append(x)`."""

from __future__ import annotations

import copy
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, get_args, get_origin

from ferrule.agents.records import visible_fields
from ferrule.catalog.checks import check_for
from ferrule.catalog.reach import field_types
from ferrule.core.errors import InvalidCall
from ferrule.core.records import is_record
from ferrule.gate.images import refill

_SEQUENCE = {"append", "extend", "insert", "remove", "pop", "clear", "reverse", "__setitem__", "__delitem__"}
_METHODS: dict[type, set[str]] = {
    list: _SEQUENCE | {"sort"},
    deque: _SEQUENCE | {"appendleft", "extendleft", "popleft", "rotate"},
    dict: {"update", "setdefault", "pop", "popitem", "clear", "__setitem__", "__delitem__"},
    set: {"add", "discard", "remove", "pop", "clear", "update"}
    | {"difference_update", "intersection_update", "symmetric_difference_update"},
}


@dataclass(frozen=True)
class Change:
    target: Any
    name: str
    label: str
    annotation: Any

    def check(self, given: dict[str, Any]) -> dict[str, Any]:
        """The change, with its arguments converted to the field's types."""
        path, method, args = given["path"], given["method"], given["args"]
        trail = self._trail(path)
        last = trail[-1]
        if method == "__setattr__":
            return given | {"args": _checked_field(last, *args)}
        base = next((base for base in _METHODS if isinstance(last, base)), None)
        if base is None or (method not in _METHODS[base] and method != "__replace__"):
            raise InvalidCall(f"{self.label}: a {type(last).__name__} cannot be changed with {method[:40]}")
        # Validation does not look inside a record that is already built, so it starts below the last one.
        start = max((n + 1 for n, each in enumerate(trail[:-1]) if is_record(type(each))), default=0)
        annotation = _field_type(trail[start - 1], path[start - 1]) if start else self.annotation
        # A list or dict with no constraints of its own is valid if each of its items is.
        while start < len(path) and get_origin(annotation) in (list, dict) and get_args(annotation):
            annotation, start = get_args(annotation)[-1], start + 1
        if annotation is Any:
            return given
        if start == len(path) and (added := self._checked_addition(annotation, method, args)):
            return given | {"args": added}
        return given | self._tried_on_a_copy(annotation, trail[start:], path[start:], method, args)

    def apply(self, path: list[Any], method: str, args: list[Any]) -> None:
        _mutate(self._trail(path)[-1], method, args)

    def _checked_addition(self, annotation: Any, method: str, args: list[Any]) -> list[Any] | None:
        """One new item is checked alone, or filling a field would take quadratic time."""
        kind, check = get_origin(annotation) or annotation, check_for(annotation)
        if (kind, method, len(args)) in ((list, "append", 1), (set, "add", 1)):
            return list(check.validate(kind(args), self.label))
        if (kind, method, len(args)) == (dict, "__setitem__", 2):
            return list(*check.validate({args[0]: args[1]}, self.label).items())
        return None

    def _tried_on_a_copy(
        self, annotation: Any, trail: list[Any], path: list[Any], method: str, args: list[Any]
    ) -> dict[str, Any]:
        """Nothing if the outcome fits as it is, or else a change that gives the converted outcome."""
        whole = changed = copy.copy(trail[-1])
        _mutate(changed, method, args)
        for holder, key in reversed(list(zip(trail[:-1], path, strict=True))):
            whole = _with(holder, key, whole)
        converted = check_for(annotation).validate(whole, self.label)
        for key in path:
            converted = _step(converted, key)
        same = converted == changed and repr(converted) == repr(changed)
        return {} if same else {"method": "__replace__", "args": [converted]}

    def _trail(self, path: Sequence[Any]) -> list[Any]:
        trail = [object.__getattribute__(self.target, self.name)]
        for key in path:
            trail.append(_step(trail[-1], key))
        return trail


def _checked_field(record: Any, name: Any, value: Any) -> list[Any]:
    cls = type(record)
    if not is_record(cls) or name not in visible_fields(record):
        raise AttributeError(f"{cls.__name__!r} object has no field {str(name)[:100]!r}")
    return [name, check_for(_field_type(record, name)).validate(value, f"{cls.__name__}.{name}")]


def _field_type(record: Any, name: str) -> Any:
    return field_types(type(record)).get(name, Any)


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
