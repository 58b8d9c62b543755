"""Typed JSON for the host's own classes: pydantic models, dataclasses, named tuples and enums."""

from __future__ import annotations

import dataclasses
import sys
import weakref
from enum import Enum
from pathlib import Path
from typing import Any

from ferrule.core import secrets
from ferrule.core.codec import TAG, Codec, Json

_seen: weakref.WeakValueDictionary[str, type] = weakref.WeakValueDictionary()


def module_name(name: str) -> str:
    """A script goes by its file's name, so that what it recorded is understood when it is imported."""
    if name != "__main__":
        return name
    main = sys.modules["__main__"]
    if spec := getattr(main, "__spec__", None):
        return str(spec.name)
    file = getattr(main, "__file__", None)
    return Path(file).stem if file else name


def key_of(cls: type) -> str:
    key = f"{module_name(cls.__module__)}:{cls.__qualname__}"
    if _seen.get(key) is not cls:
        _seen[key] = cls
    return key


def find_type(key: str) -> type | None:
    """The class with this key, among the modules that are loaded already."""
    module, _, name = key.partition(":")
    generic, bracket, _ = name.partition("[")
    found: Any = sys.modules.get("__main__" if module == module_name("__main__") else module)
    for part in generic.split("."):
        found = getattr(found, part, None)
    if isinstance(found, type) and bracket:
        variants: list[type] = type.__subclasses__(found)
        found = next((cls for cls in variants if cls.__qualname__ == name), None)
    return found if isinstance(found, type) else _seen.get(key)


def is_model(cls: type) -> bool:
    pydantic = sys.modules.get("pydantic.main")
    return pydantic is not None and issubclass(cls, getattr(pydantic, "BaseModel", ()))


def is_record(cls: type) -> bool:
    return is_model(cls) or dataclasses.is_dataclass(cls) or _is_named_tuple(cls)


def _is_named_tuple(cls: type) -> bool:
    return issubclass(cls, tuple) and hasattr(cls, "_fields")


def fields_of(record: Any) -> dict[str, Any]:
    cls = type(record)
    if _is_named_tuple(cls):
        return dict(zip(cls._fields, record, strict=True))
    if is_model(cls):
        declared = {name: value for name, value in vars(record).items() if name in cls.__pydantic_fields__}
        return declared | (record.__pydantic_extra__ or {})
    return {f.name: getattr(record, f.name) for f in dataclasses.fields(record) if hasattr(record, f.name)}


def rebuild(cls: Any, fields: dict[str, Any]) -> Any:
    """Make a record from fields that were valid when they were saved, running none of its own code."""
    if _is_named_tuple(cls):
        return cls(**fields)
    if is_model(cls):
        return _rebuild_model(cls, fields)
    record = object.__new__(cls)
    for name, value in fields.items():
        object.__setattr__(record, name, value)
    return record


def _rebuild_model(cls: Any, fields: dict[str, Any]) -> Any:
    """`model_construct` has a parameter named `cls`, and takes a name for another field's alias."""
    model = cls.model_construct(**{n: v for n, v in fields.items() if n not in ("cls", "_fields_set")})
    for name, value in fields.items():
        held = vars(model) if name in cls.__pydantic_fields__ else model.__pydantic_extra__
        if held is not None:
            held[name] = value
            model.__pydantic_fields_set__.add(name)
    return model


def is_secret(value: object) -> bool:
    return hasattr(type(value), "get_secret_value")


class RecordCodec(Codec):
    """Adds records, enums and secrets. Subclasses say what a secret becomes, and how to read them back."""

    def encode_other(self, value: Any, depth: int) -> Json:
        cls = type(value)
        if isinstance(value, Enum):
            inner = self.encode(value.value, depth)
            return {TAG: "enum", "type": key_of(cls), "name": value.name, "v": inner}
        if is_secret(value):
            if isinstance(plain := value.get_secret_value(), str) and getattr(value, "scrubbed", True):
                secrets.remember(plain)
            return self.encode_secret(value)
        if is_record(cls):
            return self.encode_record(value, depth)
        if cls.__module__.startswith("pydantic") and cls.__name__.endswith(("Url", "Dsn")):
            return str(value)
        return super().encode_other(value, depth)

    def encode_record(self, value: Any, depth: int) -> Json:
        return self.encode_fields(type(value), fields_of(value), depth)

    def encode_fields(self, cls: type, fields: dict[str, Any], depth: int) -> Json:
        self._count(2 * depth * (len(fields) + 4))
        encoded = {name: self.encode(item, depth) for name, item in fields.items()}
        data: dict[str, Json] = {TAG: "record", "type": key_of(cls), "fields": encoded}
        if _is_named_tuple(cls):
            data["tuple"] = True
        return data

    def encode_secret(self, value: Any) -> Json:
        return {TAG: "secret"}
