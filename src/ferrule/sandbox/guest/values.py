"""Typed JSON as the code's own values, and back."""

from __future__ import annotations

import dataclasses
import importlib.util
import inspect
import sys
from collections import Counter, defaultdict
from collections.abc import ItemsView, Iterator, KeysView, Mapping, ValuesView
from typing import Any

from ferrule.core.codec import TAG, Codec, CodecError, Json
from ferrule.sandbox.contract import FACTORIES
from ferrule.sandbox.guest import containers
from ferrule.sandbox.guest.errors import KEYS, error_class
from ferrule.sandbox.guest.fields import Fields
from ferrule.sandbox.guest.handles import Handle, Method, Remote
from ferrule.sandbox.guest.records import Member, Record, StandIn, TypedDict, class_for

_handles: dict[str, Handle] = {}


class Secret:
    __slots__ = ("_data",)

    def __init__(self, data: Json) -> None:
        self._data = data

    def __repr__(self) -> str:
        return "**********"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Secret) and self._data == other._data

    def __hash__(self) -> int:
        return hash(self._data["ref"])


class GuestCodec(Codec):
    def encode(self, value: Any, depth: int = 0) -> Json:
        try:
            return super().encode(value, depth)
        except CodecError as error:
            raise TypeError(str(error)) from None

    def encode_other(self, value: Any, depth: int) -> Json:
        if isinstance(value, Record):
            data = {TAG: "record", "type": value._key, "fields": self.encode_mapping(vars(value), depth)}
            if value._tuple:
                data["tuple"] = True
            if hasattr(value, "_origin"):
                data["origin"] = value._origin
            return data
        if isinstance(value, Member):
            return {TAG: "enum", "type": value._key, "name": value.name, "v": self.encode(value.value, depth)}
        if isinstance(value, Handle):
            return {TAG: "handle", "ref": value.__remote__.ref}
        if isinstance(value, Method):
            return {TAG: "function", "ref": value.ref, "name": value.name, "mode": value.mode}
        if isinstance(value, Secret):
            return value._data
        if key := key_of(value):
            return {TAG: "type", "type": key}
        plain = _as_plain(value)
        return super().encode_other(value, depth) if plain is value else self.encode(plain, depth - 1)

    def encode_object(self, value: Any) -> Json:
        if inspect.isawaitable(value):
            raise TypeError("a coroutine cannot leave the sandbox; await it first")
        raise TypeError(
            f"a {type(value).__name__} cannot leave the sandbox; "
            "pass plain data such as text, numbers, lists and dicts"
        )

    def _decode_tagged(self, data: dict[str, Json], depth: int) -> Any:
        value = super()._decode_tagged(data, depth)
        if missing := data.get("missing"):
            return Counter(value) if missing == "count" else defaultdict(FACTORIES[missing], value)
        return value

    def decode_other(self, data: dict[str, Json], depth: int) -> Any:
        match data[TAG]:
            case "record":
                cls = class_for(Record, data["type"])
                fields = dict(self.decode(data["fields"], depth - 1))
                if data.get("tuple") and not cls._tuple:
                    cls._become_tuple()
                return cls._restore(fields, data.get("origin"))
            case "enum":
                return class_for(Member, data["type"])._member(data["name"], CODEC.decode(data["v"], depth))
            case "handle":
                return _handle(data)
            case "function":
                return Method(FIELDS, data["ref"], data["name"], data["mode"])
            case "secret":
                return Secret(data)
            case "import":
                return _import(data["module"], data.get("name"), data.get("file"))
            case "type":
                return _describe(data)
        return super().decode_other(data, depth)


class TrackingCodec(GuestCodec):
    """Reads a field, with containers that send their changes."""

    def decode(self, data: Json, depth: int = 0) -> Any:
        value = super().decode(data, depth)
        if type(value) is defaultdict:
            return containers.DefaultDict(value.default_factory, value)
        tracked = containers.TRACKED.get(type(value))
        return tracked(value) if tracked else value


def key_of(value: Any) -> str | None:
    """The KEY of a class that stands for one of the host's."""
    if not isinstance(value, type):
        return None
    return getattr(value, "_key", None) if issubclass(value, StandIn) else KEYS.get(value)


def _as_plain(value: Any) -> Any:
    if isinstance(value, type):
        return value
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return value._asdict()
    if isinstance(value, Iterator | KeysView | ValuesView | ItemsView) and not hasattr(value, "fileno"):
        return list(value)
    if isinstance(value, Mapping):
        return dict(value)
    if type(value).__module__ == "numpy" and hasattr(value, "tolist"):
        return value.tolist()
    return value.model_dump() if hasattr(type(value), "__pydantic_fields__") else value


def _handle(data: Json) -> Handle:
    ref = data["ref"]
    if ref not in _handles:
        _handles[ref] = Handle(Remote(FIELDS, ref))
    remote = _handles[ref].__remote__
    remote.type, remote.methods = data.get("type", remote.type), data.get("methods", remote.methods)
    return _handles[ref]


def _import(module: str, name: str | None, file: str | None) -> Any:
    package = module.partition(".")[0]
    if file and package not in sys.modules:
        _load(package, file)
    value = importlib.import_module(module)
    for part in name.split(".") if name else ():
        value = getattr(value, part)
    return value


def _load(package: str, file: str) -> None:
    spec = importlib.util.spec_from_file_location(package, file)
    if spec is None or spec.loader is None:
        raise ImportError(f"{file} is not a Python module")
    sys.modules[package] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(sys.modules[package])
    except BaseException:
        del sys.modules[package]
        raise


def _describe(data: Json) -> Any:
    key, kind = data["type"], data.get("kind")
    if kind == "error":
        return error_class(key, data.get("bases", ()))
    if kind == "dict":
        return class_for(TypedDict, key)
    if kind == "enum":
        cls = class_for(Member, key)
        members = {name: cls._member(name, value) for name, value in CODEC.decode(data["members"]).items()}
        cls._members = members | cls._members
        return cls
    cls = class_for(Record, key)
    if "fields" in data:
        cls._names, cls._defaults = list(data["fields"]), CODEC.decode(data.get("defaults", {}))
    if data.get("tuple"):
        cls._become_tuple()
    return cls


CODEC = GuestCodec()
FIELDS = Fields(CODEC, TrackingCodec())
