"""Records as model-written code knows them: their visible fields, and none of their behaviour."""

from __future__ import annotations

import copy
import dataclasses
from collections import deque
from collections.abc import Iterator
from typing import Any

from ferrule.catalog.layout import layout_of
from ferrule.catalog.members import hidden_names
from ferrule.core.records import fields_of, is_model, is_record


def conceals(cls: type, name: str) -> bool:
    return name[:1] == "_" or name in hidden_names(cls)


def visible_fields(record: Any) -> dict[str, Any]:
    concealed = hidden_names(type(record))
    return {n: item for n, item in fields_of(record).items() if n[:1] != "_" and n not in concealed}


def is_live(value: Any) -> bool:
    """Whether it is a dataclass that is held for its methods, and so a tool rather than data."""
    cls = type(value)
    return dataclasses.is_dataclass(cls) and bool(layout_of(cls).methods) and not layout_of(cls).frozen


def constructor_of(cls: Any) -> tuple[list[str], dict[str, Any]]:
    """The visible fields that a record is built from, in order, and their defaults.

    Defaults that a factory makes are left to the host, except for empty containers.
    """
    if issubclass(cls, tuple):
        declared, defaults = dict.fromkeys(cls._fields), dict(cls._field_defaults)
    else:
        declared = cls.model_fields if is_model(cls) else {f.name: f for f in dataclasses.fields(cls)}
        defaults = dict(_defaults(declared))
    names = [n for n, f in declared.items() if not conceals(cls, n) and getattr(f, "init", None) is not False]
    return names, {name: defaults[name] for name in names if name in defaults}


def _defaults(declared: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, field in declared.items():
        default = field.default
        if field.default_factory in (list, dict, set):
            yield name, field.default_factory()
        elif default is not dataclasses.MISSING and not type(default).__module__.startswith("pydantic"):
            yield name, default


def duplicate(value: Any) -> Any:
    """A copy of the data at every depth. Live objects in it are shared, where `deepcopy` would clone them."""
    if hasattr(value, "_ferrule_govern") or isinstance(value, tuple):
        return value
    if is_record(type(value)):
        twin = copy.copy(value)
        for name, item in visible_fields(value).items():
            if name not in (getattr(twin, "__pydantic_extra__", None) or ()):
                object.__setattr__(twin, name, duplicate(item))
        return twin
    if not isinstance(value, list | deque | dict | set):
        return value
    container: Any = copy.copy(value)
    if not isinstance(value, set):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            container[key] = duplicate(item)
    return container
