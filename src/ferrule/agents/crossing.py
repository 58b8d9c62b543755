"""How the host's values cross to the sandbox and back: data is copied, and live objects become handles."""

from __future__ import annotations

import asyncio
import inspect
import json
from enum import Enum
from types import CodeType, FrameType, ModuleType, TracebackType
from typing import Any

from ferrule.agents.preview import visible_fields
from ferrule.catalog.checks import check_for
from ferrule.catalog.layout import layout_of
from ferrule.catalog.members import View, hidden_names, methods_of, unwrap
from ferrule.catalog.reach import field_types, is_data_type, is_typed_dict, reachable
from ferrule.core.codec import TAG, CodecError, Json, Portable
from ferrule.core.errors import InvalidCall
from ferrule.core.records import RecordCodec, fields_of, is_model, key_of
from ferrule.gate.governed import Governed
from ferrule.journal.values import LostValue

MAX_HANDLES = 100_000
# Each of these leads to the whole interpreter.
_SEALED = (ModuleType, FrameType, CodeType, TracebackType, asyncio.AbstractEventLoop, asyncio.Future)


class Crossing(RecordCodec):
    trusted = False

    def __init__(self, agent: object) -> None:
        self._objects: dict[str, Any] = {"self": agent}
        self._refs: dict[int, str] = {id(agent): "self"}
        self._kept: list[Any] = []
        """Secrets, and records with parts that did not cross. The code has only their numbers."""
        self._kept_numbers: dict[int, str] = {}
        self._types: dict[str, type] = {}

    def object_at(self, ref: str) -> Any:
        if ref not in self._objects:
            raise InvalidCall("that object is not known to the host")
        return self._objects[ref]

    def read(self, text: str | None) -> Any:
        return self.receive(json.loads(text or "null"))

    def receive(self, data: Json) -> Any:
        try:
            return self.decode(data)
        except CodecError as error:
            raise InvalidCall(str(error)) from None

    def handle(self, value: Any, ref: str | None = None) -> Json:
        if id(value) not in self._refs:
            if len(self._objects) >= MAX_HANDLES:
                raise CodecError(f"the code may hold at most {MAX_HANDLES:,} live objects")
            self._refs[id(value)] = ref = ref or str(len(self._objects))
            self._objects[ref] = value
        methods = {} if isinstance(value, LostValue) else methods_of(value)
        return {TAG: "handle", "ref": self._refs[id(value)], "type": type(value).__name__, "methods": methods}

    def encode_field(self, value: Any) -> Json:
        """A dataclass that an object holds for its methods is a tool, not data."""
        value = unwrap(value)
        cls = type(value)
        is_tool = is_data_type(cls) and not is_model(cls) and not isinstance(value, Enum | tuple)
        if is_tool and (layout := layout_of(cls)).methods and not layout.frozen:
            return self.encode_object(value)
        return self.encode(value)

    def describe_type(self, cls: type) -> Json:
        data = {TAG: "type", "type": self._know(cls)}
        if issubclass(cls, BaseException):
            return data | {"kind": "error", "bases": [key_of(base) for base in cls.__mro__[1:-1]]}
        if issubclass(cls, Enum):
            members = {name: self.encode(member.value) for name, member in cls.__members__.items()}
            return data | {"kind": "enum", "members": members}
        if is_typed_dict(cls):
            return data | {"kind": "dict"}
        names = list(field_types(cls))
        defaults = {name: self.encode(value) for name, value in _defaults(cls).items() if name in names}
        return data | {
            "kind": "record",
            "fields": names,
            "defaults": defaults,
            "tuple": issubclass(cls, tuple),
        }

    def encode_other(self, value: Any, depth: int) -> Json:
        if (real := unwrap(value)) is not value:
            return self.encode(real, depth)
        if isinstance(value, Governed) or id(value) in self._refs:
            return self.encode_object(value)
        if isinstance(value, Enum):
            self._know(type(value))
        return super().encode_other(value, depth)

    def encode_record(self, value: Any, depth: int) -> Json:
        self._know(type(value))
        shown = visible_fields(value)
        whole = len(shown) == len(fields_of(value)) and not getattr(value, "__pydantic_private__", None)
        data = self.encode_fields(type(value), shown, depth)
        return data if whole else data | {"origin": self._keep(value)}

    def encode_secret(self, value: Any) -> Json:
        return {TAG: "secret", "ref": self._keep(value)}

    def encode_object(self, value: Any) -> Json:
        if isinstance(value, type) and (is_data_type(value) or issubclass(value, Exception)):
            return self.describe_type(value)
        opaque = isinstance(value, (type, *_SEALED)) or inspect.isroutine(value) or inspect.isawaitable(value)
        if opaque or inspect.isgenerator(value) or inspect.isasyncgen(value) or _is_wrapping(value):
            return f"<{type(value).__name__}: not available to the code>"
        if id(value) not in self._refs and self._is_hidden(value):
            return f"<{type(value).__name__}: not available to the code>"
        return self.handle(value)

    def decode_other(self, data: dict[str, Json], depth: int) -> Any:
        match data[TAG]:
            case "handle":
                return self.object_at(data["ref"])
            case "secret":
                return self._kept[self._number(data["ref"])]
            case "type":
                return self._type(data["type"])
            case "enum":
                return self._type(data["type"])[data["name"]]  # type: ignore[index]
            case "record":
                return self._record(data, depth)
            case "function":
                raise CodecError(f"{str(data['name'])[:80]} is a method; call it, and pass what it returns")
        return super().decode_other(data, depth)

    def _record(self, data: dict[str, Json], depth: int) -> Any:
        """Built by validation, since the code may have put anything in it."""
        cls = self._type(data["type"])
        fields = {name: self.decode(item, depth) for name, item in data["fields"].items()}
        concealed = hidden_names(cls)
        if unknown := [name for name in fields if name[:1] == "_" or name in concealed]:
            raise CodecError(f"{cls.__name__} has no field {unknown[0][:80]}")
        origin = self._kept[self._number(data["origin"])] if data.get("origin") is not None else None
        if origin is not None and type(origin) is cls:
            if fields == visible_fields(origin):
                return origin
            fields = fields_of(origin) | fields
        try:
            built = check_for(cls).validate(_as_input(cls, fields), cls.__name__)
        except InvalidCall as misfit:
            raise CodecError(str(misfit)) from None
        if type(origin) is cls and (private := getattr(origin, "__pydantic_private__", None)):
            object.__setattr__(built, "__pydantic_private__", dict(private))
        return built

    def _know(self, cls: type) -> str:
        key = key_of(cls)
        if key not in self._types:
            self._types |= {key_of(each): each for each in reachable(cls) if is_data_type(each)}
            self._types[key] = cls
        return key

    def _type(self, key: str) -> type:
        if key not in self._types:
            raise CodecError(f"the type {str(key)[:80]} is not known to the host")
        return self._types[key]

    def _keep(self, value: Any) -> str:
        if id(value) not in self._kept_numbers:
            self._kept_numbers[id(value)] = str(len(self._kept))
            self._kept.append(value)
        return self._kept_numbers[id(value)]

    def _number(self, ref: str) -> int:
        if not (isinstance(ref, str) and ref.isdecimal()):
            raise CodecError("that value is not known to the host")
        return int(ref)

    def _is_hidden(self, value: Any) -> bool:
        """Whether an object that the code holds hides this very one, which is then no less hidden here."""
        views = (
            View(holder) for holder in list(self._objects.values())[:100] if not isinstance(holder, LostValue)
        )
        return any(unwrap(view.own.get(name)) is value for view in views for name in view.hidden())


def _is_wrapping(value: Any) -> bool:
    """A partial has public fields that give up the function inside it."""
    return type(value).__module__ in ("functools", "weakref", "operator") or isinstance(value, Portable)


def _as_input(cls: type, fields: dict[str, Any]) -> Any:
    if is_model(cls) and getattr(cls, "__pydantic_root_model__", False):
        return fields.get("root")
    computed = getattr(cls, "__dataclass_fields__", {})
    return {name: item for name, item in fields.items() if name not in computed or computed[name].init}


def _defaults(cls: Any) -> dict[str, Any]:
    """Defaults that a factory makes are left to the host, except for empty containers."""
    from dataclasses import MISSING

    if issubclass(cls, tuple):
        return dict(getattr(cls, "_field_defaults", {}))
    found = {}
    for name, field in (cls.model_fields if is_model(cls) else cls.__dataclass_fields__).items():
        if field.default_factory in (list, dict, set):
            found[name] = field.default_factory()
        elif field.default is not MISSING and not type(field.default).__module__.startswith("pydantic"):
            found[name] = field.default
    return found
