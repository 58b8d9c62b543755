"""Sees how one field has changed, and makes that change again. A change is a JSON object:

`is`      the field was given this new value
`now`     its value was changed in place to this
`items`   these were appended to its list, which had `from` items
`keys`    these keys of its dict were set
`gone`    it was deleted
`lost`    it changed, but holds a live object or is too large; `lost` says which
"""

from __future__ import annotations

import copy
import json
import marshal
import pickle
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NoReturn
from weakref import WeakSet

from ferrule.core.codec import CodecError, Json, dumps
from ferrule.core.records import is_model
from ferrule.journal.values import Values

MAX_FIELD = 256 * 1024
_MAX_PARTS = MAX_FIELD // 2
_SIMPLE = (str, int, float, bool, type(None), list, dict, set, tuple)
_MODEL_SLOTS = ("__pydantic_fields_set__", "__pydantic_extra__", "__pydantic_private__")
_LIST_HEADER = len(marshal.dumps([], 2))
_live: WeakSet[type] = WeakSet()
"""Classes that have turned out not to be data, which takes long to find out."""


@dataclass(frozen=True, slots=True)
class Image:
    value: Any
    plain: bytes | None = None
    """Built-in values are compared in marshal's format, which is written at C speed and runs no user code."""
    text: str | None = None
    """Other data, as typed JSON."""
    opaque: str | None = None
    """Why it cannot be kept."""
    length: int | None = None


class BoundedValues(Values):
    """Gives up early on a value that will turn out too large, or not to be data."""

    max_size = 128 * MAX_FIELD  # indenting makes a deep value that much longer
    parts = 0

    def encode(self, value: Any, depth: int = 0) -> Json:
        self.parts = self.parts + 1 if depth else 0
        if self.parts > _MAX_PARTS:
            raise CodecError(_too_large())
        return super().encode(value, depth)

    def encode_object(self, value: Any) -> Json:
        if value.__class__ is type(value):  # a proxy's next target may be data
            _live.add(type(value))
        raise CodecError(_alive(value))


class _Room:
    left = 2 * MAX_FIELD

    def write(self, data: Any) -> None:
        self.left -= len(data)
        if self.left < 0:
            raise CodecError(_too_large())


class _BuiltInsOnly(pickle.Pickler):
    def reducer_override(self, value: Any) -> NoReturn:
        raise TypeError


def _marshalled(value: Any) -> bytes | None:
    """None if it is far too large, as shared parts can make even a small value.

    Nothing stops marshal once it has begun, so a pickler measures the value first. Its output is thrown away.
    """
    if isinstance(value, list | dict | set | tuple) and value:
        measure = _BuiltInsOnly(_Room(), 5)
        measure.fast = True  # a shared part is written each time, as marshal will
        try:
            measure.dump(value)
        except CodecError:
            return None
    return marshal.dumps(value, 2)


def image_of(value: Any, values: BoundedValues, earlier: Image | None = None) -> Image:
    if type(value) in _live:
        return earlier if earlier and earlier.value is value else Image(value, opaque=_alive(value))
    length = len(value) if isinstance(value, list | dict | set | deque | str | bytes | tuple) else None
    if earlier and earlier.opaque and earlier.value is value and earlier.length == length:
        return earlier
    if length is not None and length > MAX_FIELD:
        return Image(value, opaque=_too_large(), length=length)
    if type(value) in _SIMPLE:
        with suppress(ValueError, TypeError, RuntimeError):
            if (plain := _marshalled(value)) is None or len(plain) > MAX_FIELD:
                return Image(value, opaque=_too_large(), length=length)
            return Image(value, plain=plain, length=length)
    try:
        text = dumps(values.encode(dict(value) if isinstance(value, dict) else value))
    except Exception as error:
        return Image(value, opaque=str(error) if isinstance(error, CodecError) else "not data", length=length)
    if len(text) > MAX_FIELD:
        return Image(value, opaque=_too_large(), length=length)
    return Image(value, text=text, length=length)


def differs(old: Image, new: Image) -> bool:
    if old.opaque or new.opaque:
        return old is not new
    return old.plain != new.plain or old.text != new.text


def data_of(image: Image, values: Values) -> Json:
    """The value as it was when the image was taken."""
    return json.loads(image.text) if image.text else values.encode(marshal.loads(image.plain or b""))


def change_between(old: Image | None, new: Image | None, values: Values) -> dict[str, Json]:
    if new is None:
        return {"gone": True}
    if new.opaque:
        return {"lost": new.opaque}
    if old is None or old.value is not new.value:
        return {"is": values.encode(new.value)}
    if isinstance(new.value, list) and old.length is not None and _extends(old, new):
        return {"from": old.length, "items": values.encode(new.value[old.length :])}
    if isinstance(new.value, dict) and old.plain and new.plain and new.plain.startswith(old.plain[:-1]):
        # It has only gained keys, so the others need not be written out and compared.
        added = values.encode(dict(list(new.value.items())[old.length :]))
        if "$" not in added:
            return {"keys": added}
    data = values.encode(dict(new.value) if isinstance(new.value, dict) else new.value)
    if isinstance(new.value, dict) and not old.opaque and "$" not in data:
        before = data_of(old, values)
        if "$" not in before and list(data)[: len(before)] == list(before):
            return {
                "keys": {k: v for k, v in data.items() if k not in before or dumps(before[k]) != dumps(v)}
            }
    return {"now": data}


def _extends(old: Image, new: Image) -> bool:
    if old.length == 0:
        return True
    if old.plain and new.plain:
        return new.plain.startswith(old.plain[_LIST_HEADER:], _LIST_HEADER)
    return bool(old.text and new.text and new.text.startswith(old.text[:-1] + ","))


def changed(current: Any, change: dict[str, Json], values: Values, *, shared: bool) -> Any:
    """The field's value after the change: `current` itself wherever it was changed in place."""
    if "items" in change:
        start, items = change["from"], values.decode(change["items"])
        current = current if isinstance(current, list) else []
        if not shared:
            current[start:] = items
        elif current[start : start + len(items)] != items:  # others have been appending to it too
            current += items
        return current
    if "keys" in change:
        current = current if isinstance(current, dict) else {}
        for key, item in values.decode(change["keys"]).items():
            current[key] = item
        return current
    value = values.decode(change["is"] if "is" in change else change["now"])
    for base in (dict, list, set, deque):
        if isinstance(current, base) and isinstance(value, base):
            # A copy keeps what typed JSON does not, such as a defaultdict's factory.
            return refill(current if "now" in change else copy.copy(current), value)
    if "now" in change and type(value) is type(current) and hasattr(value, "__dict__"):
        vars(current).update(vars(value))
        for name in _MODEL_SLOTS if is_model(type(value)) else ():
            object.__setattr__(current, name, getattr(value, name))
        return current
    return value


def refill(container: Any, contents: Any) -> Any:
    container.clear()
    if isinstance(container, dict):
        for key, item in contents.items():
            container[key] = item
    elif isinstance(container, set):
        container.update(contents)
    else:
        container.extend(contents)
    return container


def _alive(value: Any) -> str:
    return f"a live {type(value).__name__}"


def _too_large() -> str:
    return f"a value of more than {MAX_FIELD // 1024} KB"
