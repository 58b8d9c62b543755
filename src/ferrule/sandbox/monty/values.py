"""Typed JSON as the prelude wants it, with scalars as Monty's own values, and back."""

from __future__ import annotations

import datetime as dt
import inspect
import json
from pathlib import PurePosixPath
from typing import Any

from ferrule.core.codec import TAG, Codec, CodecError, Json, Portable, dumps, type_key
from ferrule.core.errors import nearest
from ferrule.sandbox.wire import MAX_MESSAGE

_NATIVE = frozenset({"int", "float", "decimal", "date", "time", "timedelta", "bytes", "complex"})
_BUILDERS = ("from_bytes", "from_url")


class _Untrusting(Codec):
    trusted = False


_CODEC = _Untrusting()


def inward(data: Json) -> Any:
    if isinstance(data, str):
        return data if data.isascii() else data.encode(errors="replace").decode()
    if isinstance(data, list):
        return [inward(item) for item in data]
    if not isinstance(data, dict):
        return data
    tag = data.get(TAG)
    if tag in _NATIVE:
        return _CODEC.decode(data)
    if tag == "datetime":
        return dt.datetime.fromisoformat(data["v"].partition("[")[0])
    if tag == "path":
        return PurePosixPath(data["v"])
    if tag in ("secret", "uuid", "fraction", "value"):
        return _opaque(data)
    return {inward(key): inward(item) for key, item in data.items()}


def _opaque(data: Json) -> Any:
    secret = data[TAG] == "secret"
    value = "**********" if secret else _CODEC.decode(data)
    texts = {
        "str": str(value),
        "repr": value if secret else repr(value),
        "text": str.__str__(value) if isinstance(value, str) and not secret else None,
        "searched": getattr(value, "text", None) if hasattr(type(value), "__contains__") else None,
    }
    bases = [type_key(cls) for cls in type(value).__mro__]
    return {TAG: "opaque", "data": dumps(data), "bases": bases, **inward(texts)}


def outward(value: Any) -> Json:
    data = _typed(value)
    if (size := len(dumps(data))) > MAX_MESSAGE:
        raise ValueError(f"the value takes {size:,} bytes, and at most {MAX_MESSAGE:,} can be sent")
    return data


def _typed(value: Any) -> Json:
    if isinstance(value, list):
        return [_typed(item) for item in value]
    if not isinstance(value, dict):
        return _CODEC.encode(value)
    data = {str(key): _typed(item) for key, item in value.items()}
    if data.get(TAG) in ("set", "frozenset"):
        data["v"].sort(key=dumps)
    return data


def compute(name: str, *args: Any) -> Any:
    """What the prelude cannot work out for itself. None of it has effects."""
    match name:
        case "copy":
            return inward(_typed(args[0]))
        case "hint":
            return nearest(args[0], args[1]) or f"; its fields are {', '.join(args[1])}"
        case "attribute":
            return _attribute(json.loads(args[0]), args[1])
        case "slice":
            return inward(_CODEC.encode(_CODEC.decode(json.loads(args[0]))[slice(*args[1])]))
        case "build" if args[1] in _BUILDERS:
            builder = getattr(_CODEC._portable(args[0]), args[1])
            return inward(
                _CODEC.encode(builder(*_CODEC.decode(outward(args[2])), **_CODEC.decode(outward(args[3]))))
            )
    raise ValueError("the host knows no such request")


def _attribute(data: Json, name: str) -> list[Any]:
    """Fields and properties only: a method would run here, outside the sandbox, and might open a file."""
    if name.startswith("_") or data[TAG] == "secret":
        return []
    value = _CODEC.decode(data)
    if not hasattr(value, name) or (isinstance(value, str) and hasattr(str, name)):
        return []
    if inspect.isroutine(found := getattr(value, name)):
        raise AttributeError(
            f"{type(value).__name__}.{name}() is not available in this Python; read its fields"
        )
    try:
        return [inward(_CODEC.encode(found))]
    except CodecError:
        raise AttributeError(
            f"{type(value).__name__}.{name} is not available in this Python; read its fields"
        ) from None


def value_class(module: str, name: str | None) -> Json:
    """What stands for an import of one of ferrule's own value classes, or None."""
    try:
        cls: type[Portable] = Codec()._portable(f"{module}:{name}")
    except (KeyError, ImportError):
        return None
    return {TAG: "type", "type": type_key(cls), "kind": "value"}
