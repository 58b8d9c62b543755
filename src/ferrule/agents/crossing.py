"""How the host's values cross to the sandbox and back: data is copied, and live objects become handles."""

from __future__ import annotations

import itertools
import json
from collections.abc import Sequence
from contextlib import suppress
from enum import Enum
from typing import Any

from ferrule.agents import sealed
from ferrule.agents.records import conceals, constructor_of, duplicate, is_live, visible_fields
from ferrule.catalog.checks import check_for
from ferrule.catalog.marks import unwrap
from ferrule.catalog.members import methods_of
from ferrule.catalog.reach import is_data_type, is_typed_dict, reachable
from ferrule.catalog.validator import Vouched
from ferrule.core.codec import TAG, Codec, CodecError, Json, Portable, dumps
from ferrule.core.errors import InvalidCall
from ferrule.core.media import Media
from ferrule.core.operation import Operation
from ferrule.core.records import RecordCodec, fields_of, is_secret, key_of
from ferrule.gate.gate import Gate
from ferrule.gate.governed import Governed
from ferrule.journal.values import LostValue
from ferrule.sandbox.contract import missing_of
from ferrule.skills.skill import Skill

MAX_HANDLES = 100_000
MAX_ORIGINS = 100_000
_HOLDERS_SEARCHED = 100


class Crossing(RecordCodec):
    trusted = False

    def __init__(self, agent: object) -> None:
        self._objects: dict[str, Any] = {"self": agent}
        self._refs: dict[int, str] = {id(agent): "self"}
        self._kept: list[Any] = []
        """Secrets, and the records that were sent. The code has only their numbers."""
        self._kept_numbers: dict[int, str] = {}
        self._types: dict[str, type] = {}
        self._withheld: set[int] = set()
        self._data_only = False
        self.addresses: set[str] = set()
        """Those of the media that the code has been given."""

    @property
    def types(self) -> list[type]:
        """Those that the code has met."""
        return list(self._types.values())

    def object_at(self, ref: str) -> Any:
        if ref not in self._objects:
            raise InvalidCall("that object is not known to the host")
        return self._objects[ref]

    def write(self, data: Json) -> tuple[str, tuple[Media, ...]]:
        """What the code sent, as text to record, and the media that has been taken out of it."""
        text, found = dumps(data), list[Media]()

        def detach(node: dict[str, Json]) -> Json:
            if node.get(TAG) == "value":
                with suppress(InvalidCall):
                    if isinstance(media := self.receive(node), Media):
                        found.append(media)
                        return {TAG: "attached", "ref": str(len(found) - 1)}
            return node

        if Media.__module__ in text:
            text = dumps(json.loads(text, object_hook=detach))
        return text, tuple(found)

    def read(self, text: str | None, attached: Sequence[Media] = ()) -> Any:
        by_ref = {str(number): media for number, media in enumerate(attached)}

        def attach(node: dict[str, Json]) -> Json:
            media = by_ref.get(str(node.get("ref"))) if node.get(TAG) == "attached" else None
            return node if media is None else Codec().encode(media)

        return self.receive(json.loads(text or "null", object_hook=attach if attached else None))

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

    def encode_field(self, value: Any, *, offered: bool = True) -> Json:
        """The agent's private objects cross only where its author `offered` them, as a property does.

        One that is merely come upon, in a local variable or as `cursor.connection`, stays behind.
        """
        value = unwrap(value)
        self._withheld = set() if offered else sealed.private_objects(self._objects["self"])
        try:
            return self.encode_object(value) if is_live(value) else self.encode(value)
        finally:
            self._withheld = set()

    def encode_data(self, value: Any) -> Json:
        """With a placeholder for each live object."""
        self._data_only = True
        try:
            return self.encode(value)
        finally:
            self._data_only = False

    def describe_type(self, cls: type) -> Json:
        data = {TAG: "type", "type": self._know(cls)}
        if issubclass(cls, BaseException):
            return data | {"kind": "error", "bases": [key_of(base) for base in cls.__mro__[1:-1]]}
        if issubclass(cls, Enum):
            members = {name: self.encode(member.value) for name, member in cls.__members__.items()}
            return data | {"kind": "enum", "members": members}
        if is_typed_dict(cls):
            return data | {"kind": "dict"}
        names, defaults = constructor_of(cls)
        encoded = {name: self.encode(value) for name, value in defaults.items()}
        return data | {
            "kind": "record",
            "fields": names,
            "defaults": encoded,
            "tuple": issubclass(cls, tuple),
        }

    def encode_other(self, value: Any, depth: int) -> Json:
        if (real := unwrap(value)) is not value:
            return self.encode(real, depth)
        if isinstance(value, Skill) and value._import:
            return value._import.encoded
        if isinstance(value, Skill) and (held := value._wrapped) is not None:
            self._withheld.discard(id(held))
            return self.encode_object(held) if is_live(held) else self.encode(held, depth)
        if isinstance(value, Governed | Gate | Operation) or id(value) in self._refs:
            return self.encode_object(value)
        if isinstance(value, Enum):
            self._know(type(value))
        if missing := missing_of(value):
            pairs = [[self.encode(key, depth), self.encode(item, depth)] for key, item in value.items()]
            return {TAG: "dict", "v": pairs, "missing": missing}
        return super().encode_other(value, depth)

    def encode_record(self, value: Any, depth: int) -> Json:
        self._know(type(value))
        shown = visible_fields(value)
        whole = len(shown) == len(fields_of(value)) and not getattr(value, "__pydantic_private__", None)
        data = self.encode_fields(type(value), shown, depth)
        return data if whole and len(self._kept) >= MAX_ORIGINS else data | {"origin": self._keep(value)}

    def encode_portable(self, value: Portable, depth: int) -> Json:
        if isinstance(value, Media) and value.url:
            self.addresses.add(value.url)
        return super().encode_portable(value, depth)

    def encode_secret(self, value: Any) -> Json:
        return {TAG: "secret", "ref": self._keep(value)}

    def encode_object(self, value: Any) -> Json:
        if self._data_only:
            return sealed.placeholder(value)
        if isinstance(value, type) and (is_data_type(value) or issubclass(value, Exception)):
            return self.describe_type(value)
        if id(value) not in self._refs:
            held = itertools.islice(self._objects.values(), _HOLDERS_SEARCHED)
            holders = (each for each in held if not isinstance(each, LostValue))
            if id(value) in self._withheld or sealed.is_sealed(value) or sealed.is_hidden_by(holders, value):
                return sealed.placeholder(value)
        return self.handle(value)

    def decode_other(self, data: dict[str, Json], depth: int) -> Any:
        match data[TAG]:
            case "handle":
                return self.object_at(data["ref"])
            case "secret":
                return self._secret(data["ref"])
            case "type":
                return self._type(data["type"])
            case "enum":
                return self._member(data, depth)
            case "record":
                return self._record(data, depth)
            case "function":
                raise CodecError(f"{str(data['name'])[:80]} is a method; call it, and pass what it returns")
        return super().decode_other(data, depth)

    def _secret(self, ref: str) -> Any:
        if not is_secret(kept := self._kept[self._number(ref)]):
            raise CodecError("that secret is not known to the host")
        return kept

    def _member(self, data: dict[str, Json], depth: int) -> Any:
        enum: Any = self._type(data["type"])
        if data["name"] in enum.__members__:
            return enum[data["name"]]
        # Combined flags have no name. Only a scalar is tried, since `Enum` quotes what it refuses.
        if not isinstance(value := self.decode(data["v"], depth), int | str):
            raise CodecError(f"{enum.__name__} has no such member")
        return enum(value)

    def _record(self, data: dict[str, Json], depth: int) -> Any:
        """Built by validation, since the code may have put anything in it."""
        cls = self._type(data["type"])
        fields = {name: self.decode(item, depth) for name, item in data["fields"].items()}
        if unknown := [name for name in fields if conceals(cls, name)]:
            raise CodecError(f"{cls.__name__} has no field {unknown[0][:80]}")
        origin = self._kept[self._number(data["origin"])] if data.get("origin") is not None else None
        if type(origin) is not cls:
            return _build(cls, fields, {})
        # Validators need not give the same twice, so what comes back unchanged does not meet them again.
        if fields == (shown := visible_fields(origin)):
            return duplicate(origin)
        built = _build(cls, fields, {n: item for n, item in fields_of(origin).items() if n not in shown})
        if private := getattr(origin, "__pydantic_private__", None):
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


def _build(cls: type, fields: dict[str, Any], hidden: dict[str, Any]) -> Any:
    declared = getattr(cls, "__dataclass_fields__", {})
    given: Any = {n: item for n, item in (hidden | fields).items() if n not in declared or declared[n].init}
    if getattr(cls, "__pydantic_root_model__", False):
        given = fields.get("root")
    try:
        built = check_for(cls).validate(Vouched(given) if hidden else given, cls.__name__)
    except InvalidCall as misfit:
        telling = any(name in str(misfit) for name in hidden)
        raise CodecError(
            f"{cls.__name__} is not valid with these fields" if telling else str(misfit)
        ) from None
    for name, item in hidden.items():
        object.__setattr__(built, name, item)
    return built
