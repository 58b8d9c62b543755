"""Typed JSON: the one form in which values enter the journal and cross to the sandbox.

JSON's own types stand for themselves. Anything else is an object whose `$` key names its kind,
such as `{"$": "decimal", "v": "19.90"}`. Decoding never runs code that the data names.
The sandbox imports this module, so it uses the standard library alone.
"""

from __future__ import annotations

import base64
import datetime as dt
import importlib
import json
from collections import Counter, deque
from collections.abc import Callable, Iterable
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from math import inf, isfinite
from pathlib import Path, PurePath
from typing import Any, Self, TypeAlias
from uuid import UUID

Json: TypeAlias = Any

TAG = "$"
MAX_DEPTH = 100
# Reducing a fraction takes quadratic time.
MAX_FRACTION_BITS = 65_536
# So does filling a set or a dict with keys that have one hash.
MAX_SAME_HASH = 100
# Python refuses to write an integer of more than 4,300 digits in decimal.
_PLAIN_INTEGER_BITS = 4096
_ONLY_TEXT = frozenset([str])
# Bound now, because the sandbox replaces these classes with ones that read its own clock.
_DATETIME, _DATE = dt.datetime, dt.date


class CodecError(ValueError):
    """A value has no typed JSON form, or some typed JSON is malformed."""


_MALFORMED = ArithmeticError, AttributeError, ImportError, LookupError, RecursionError, TypeError, ValueError


class Portable:
    """A value class of ferrule's own that keeps its behaviour inside the sandbox.

    Its module must import only the standard library and `ferrule.core`. `from_fields` is given
    untrusted data, so it checks what it needs and has no effects.
    """

    __slots__ = ()

    def to_fields(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> Self:
        return cls(**fields)

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if cls.__module__.startswith("ferrule."):
            _PORTABLE[type_key(cls)] = cls


_PORTABLE: dict[str, type[Portable]] = {}


def type_key(cls: type) -> str:
    return f"{cls.__module__}:{cls.__qualname__}"


def dumps(data: Json) -> str:
    """Compact ASCII JSON, which also holds lone surrogates and NUL safely."""
    return "".join(_write(data, 0))


def _writer() -> Callable[[Json, int], Iterable[str]]:
    """`JSONEncoder.encode` builds its C encoder anew each time, which costs more than a small value does."""
    encoder = json.JSONEncoder(separators=(",", ":"), allow_nan=False, check_circular=False)
    try:
        make, escape = vars(json.encoder)["c_make_encoder"], json.encoder.encode_basestring_ascii
        return make(None, encoder.default, escape, None, ":", ",", False, False, False)  # type: ignore[no-any-return]
    except (KeyError, TypeError):
        return lambda data, _: encoder.iterencode(data)


_write = _writer()


class Codec:
    """Encodes the standard library's values. Subclasses add kinds through the two `_other` methods."""

    trusted = True
    """Whether the data may have one of ferrule's own modules imported, to find a `Portable`."""

    max_ranged: float = 1_000_000
    """How many numbers one value's ranges may hold. Each is a few bytes, and may be turned into a list."""

    max_size: float = inf
    """Roughly, as indented text. Shared parts, such as YAML's aliases, can make a small value endless."""

    _ranged = _size = 0

    def encode(self, value: Any, depth: int = 0) -> Json:
        kind = type(value)
        if not depth:
            self._size = 0
        if kind is str or kind is bool or value is None:
            if kind is str and len(value) > 64:
                self._count(len(value))
            return value
        if (kind is int and value.bit_length() <= _PLAIN_INTEGER_BITS) or (kind is float and isfinite(value)):
            return value
        if depth >= MAX_DEPTH:
            raise CodecError(f"the value is nested more than {MAX_DEPTH} levels deep, or holds itself")
        if kind is dict:
            return self.encode_mapping(value, depth + 1)
        if kind is list:
            self._count(2 * (depth + 1) * (len(value) + 4))
            return [self.encode(item, depth + 1) for item in value]
        if kind in _COLLECTIONS:
            return self.encode_collection(value, kind, depth + 1)
        if kind in _SCALARS:
            return self.encode_scalar(value, kind)
        if isinstance(value, Portable) and type_key(kind) in _PORTABLE:
            return self.encode_portable(value, depth + 1)
        return self.encode_other(value, depth + 1)

    def encode_mapping(self, value: dict[Any, Any], depth: int) -> Json:
        self._count(2 * depth * (len(value) + 4))
        if TAG not in value and _ONLY_TEXT.issuperset(map(type, value)):
            return {key: self.encode(item, depth) for key, item in value.items()}
        return {TAG: "dict", "v": [[self.encode(k, depth), self.encode(v, depth)] for k, v in value.items()]}

    def encode_collection(self, value: Any, kind: type, depth: int) -> Json:
        self._count(2 * depth * (len(value) + 4))
        items = [self.encode(item, depth) for item in value]
        if kind is set or kind is frozenset:
            items.sort(key=dumps)
        return {TAG: kind.__name__, "v": items}

    def encode_scalar(self, value: Any, kind: type) -> Json:
        name, write = _SCALARS[kind]
        return {TAG: name, "v": write(value)}

    def encode_portable(self, value: Portable, depth: int) -> Json:
        fields = self.encode_mapping(value.to_fields(), depth)
        return {TAG: "value", "type": type_key(type(value)), "fields": fields}

    def encode_other(self, value: Any, depth: int) -> Json:
        """Encode a subclass of a known type as that type. Override it to add kinds."""
        if isinstance(value, Enum):
            return self.encode(value.value, depth)
        if isinstance(value, dict):
            return self.encode_mapping(value, depth)
        for base, convert in _PLAIN:
            if isinstance(value, base):
                return self.encode(convert(value), depth)
        for base in _COLLECTIONS:
            if isinstance(value, base):
                return self.encode_collection(value, base, depth)
        for base in _SCALARS:
            if isinstance(value, base):
                return self.encode_scalar(value, base)
        return self.encode_object(value)

    def encode_object(self, value: Any) -> Json:
        """What stands for an object that is not data."""
        raise CodecError(f"a {type(value).__name__} is not data")

    def _count(self, size: int) -> None:
        self._size += size
        if self._size > self.max_size:
            raise CodecError(f"as indented text, it would take more than {self.max_size:,} bytes")

    def decode(self, data: Json, depth: int = 0) -> Any:
        kind = type(data)
        if kind is not list and kind is not dict:
            return data
        if depth >= MAX_DEPTH:
            raise CodecError(f"the value is nested more than {MAX_DEPTH} levels deep")
        if not depth:
            self._ranged = 0
        if kind is list:
            return [self.decode(item, depth + 1) for item in data]
        if TAG not in data:
            return {key: self.decode(item, depth + 1) for key, item in data.items()}
        try:
            return self._decode_tagged(data, depth + 1)
        except CodecError:
            raise
        except _MALFORMED as error:
            raise CodecError(f"malformed {str(data[TAG])[:40]} value: {error}") from None

    def _decode_tagged(self, data: dict[str, Json], depth: int) -> Any:
        tag = data[TAG]
        if tag in _READERS:
            return _READERS[tag](data["v"])
        if tag in _COLLECTION_NAMES:
            items = [self.decode(item, depth) for item in data["v"]]
            return _COLLECTION_NAMES[tag](self._as_keys(items) if tag in ("set", "frozenset") else items)
        if tag == "dict":
            keys = self._as_keys([self.decode(key, depth) for key, _ in data["v"]])
            return {key: self.decode(item, depth) for key, (_, item) in zip(keys, data["v"], strict=True)}
        if tag == "range":
            return self._within_ranged(range(*data["v"]))
        if tag == "value":
            return self._portable(data["type"]).from_fields(self.decode(data["fields"], depth - 1))
        return self.decode_other(data, depth)

    def decode_other(self, data: dict[str, Json], depth: int) -> Any:
        raise CodecError(f"unknown kind of value: {str(data[TAG])[:40]}")

    def _as_keys(self, keys: list[Any]) -> list[Any]:
        suspect = not self.trusted and len(keys) > MAX_SAME_HASH
        if suspect and max(Counter(map(hash, keys)).values()) > MAX_SAME_HASH:
            raise CodecError(f"at most {MAX_SAME_HASH} keys of a set or dict may have the same hash")
        return keys

    def _within_ranged(self, value: range) -> range:
        self._ranged += max(-((value.start - value.stop) // value.step), 0)  # `len` can overflow
        if self._ranged > self.max_ranged:
            raise CodecError(f"a value's ranges may hold at most {self.max_ranged:,} numbers")
        return value

    def _portable(self, key: str) -> type[Portable]:
        if key not in _PORTABLE and self.trusted and key.startswith("ferrule.") and "._" not in key:
            importlib.import_module(key.partition(":")[0])
        return _PORTABLE[key]


def _write_datetime(value: dt.datetime) -> str:
    zone = getattr(value.tzinfo, "key", None)
    return value.isoformat() + (f"[{zone}]" if zone else "")


def _read_datetime(text: str) -> dt.datetime:
    moment, _, zone = text.partition("[")
    value = dt.datetime.fromisoformat(moment)
    if not zone:
        return value
    from zoneinfo import ZoneInfo

    try:
        place = ZoneInfo(zone.rstrip("]"))
    except (KeyError, OSError):
        return value
    # Converting would move a time that the clocks skip, and overflow at the ends of the calendar.
    folds = (value.replace(tzinfo=place, fold=fold) for fold in (0, 1))
    return next((each for each in folds if each.utcoffset() == value.utcoffset()), None) or value.astimezone(
        place
    )


def _modest(*parts: int) -> tuple[int, ...]:
    if any(part.bit_length() > MAX_FRACTION_BITS for part in parts):
        raise CodecError(f"each part of a fraction may have at most {MAX_FRACTION_BITS:,} bits")
    return parts


def _write_bytes(value: bytes) -> str:
    return base64.b64encode(value).decode()


_COLLECTIONS: tuple[type, ...] = (tuple, set, frozenset, deque)
_COLLECTION_NAMES = {kind.__name__: kind for kind in _COLLECTIONS}
_PLAIN: tuple[tuple[type, Callable[[Any], Any]], ...] = (
    (str, str.__str__),
    (int, int.__int__),
    (float, float.__float__),
    (list, list),
)
_SCALARS: dict[type, tuple[str, Callable[[Any], Json]]] = {
    int: ("int", hex),
    float: ("float", repr),
    Decimal: ("decimal", str),
    _DATETIME: ("datetime", _write_datetime),
    _DATE: ("date", _DATE.isoformat),
    dt.time: ("time", dt.time.isoformat),
    dt.timedelta: ("timedelta", lambda value: [value.days, value.seconds, value.microseconds]),
    bytes: ("bytes", _write_bytes),
    bytearray: ("bytes", _write_bytes),
    UUID: ("uuid", str),
    PurePath: ("path", str),
    Fraction: ("fraction", lambda value: list(map(hex, _modest(value.numerator, value.denominator)))),
    complex: ("complex", repr),
    range: ("range", lambda value: [value.start, value.stop, value.step]),
}
_READERS: dict[str, Callable[[Any], Any]] = {
    "int": lambda text: int(text, 16),
    "float": float,
    "decimal": Decimal,
    "datetime": _read_datetime,
    "date": lambda text: dt.date.fromisoformat(text),
    "time": dt.time.fromisoformat,
    "timedelta": lambda parts: dt.timedelta(*parts),
    "bytes": lambda text: base64.b64decode(text, validate=True),
    "uuid": UUID,
    "path": Path,
    "fraction": lambda parts: Fraction(*_modest(int(parts[0], 16), int(parts[1], 16))),
    "complex": complex,
}
