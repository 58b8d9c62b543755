"""Reading what a guest sends. Its code can write any bytes to the channel, so none are trusted."""

from __future__ import annotations

import json
import math
from types import NoneType

from ferrule.core.codec import Json
from ferrule.sandbox.contract import Request
from ferrule.sandbox.wire import HEADER, MAX_MESSAGE, MAX_NAME, MAX_NESTING, MAX_OUTSTANDING_BYTES

_SHAPES: dict[str, list[tuple[type, ...]]] = {
    "ready": [(int,), (str,)],
    "refused": [(bool,), (str,)],
    "request": [(int,), (str,), (str,), (str,), (list,), (dict,), (list,), (str,)],
    "cancel": [(int,)],
    "idle": [(int,)],
    "returned": [(NoneType, bool, int, float, str, list, dict)],
    "done": [(str,), (str,), (str, NoneType)],
    "dying": [(str,), (str,), (str,)],
}
# How many arguments each action takes, where that is fixed.
_ACTIONS = {"get": 0, "set": 1, "delete": 0, "sleep": 1} | dict.fromkeys(["change", "call", "doc", "show"])
_CHANGES = """append extend insert remove pop clear reverse update setdefault popitem add discard
    difference_update intersection_update symmetric_difference_update
    __setitem__ __delitem__ __setattr__ __replace__"""
_METHODS = frozenset(_CHANGES.split())
_CONTAINER_BYTES = 64


class Breach(Exception):
    """The guest did not keep to the protocol."""


class Inbox:
    def __init__(self) -> None:
        self._data = bytearray()

    def add(self, data: bytes) -> None:
        self._data += data

    def take(self) -> tuple[list[Json], int] | None:
        """The next whole message, of a known shape, and about how much memory it takes."""
        if len(self._data) < HEADER:
            return None
        size = int.from_bytes(self._data[:HEADER])
        if size > MAX_MESSAGE:
            raise Breach(f"a message of more than {MAX_MESSAGE:,} bytes")
        if len(self._data) < HEADER + size:
            return None
        body = self._data[HEADER : HEADER + size]
        del self._data[: HEADER + size]
        brackets = body.count(b"[") + body.count(b"{")
        size += brackets * _CONTAINER_BYTES
        if size > MAX_OUTSTANDING_BYTES:
            raise Breach("a message of too many lists and dicts")
        message = _parse(body)
        # Each level takes a bracket, so a message with few of them needs no closer look.
        if brackets > MAX_NESTING:
            _check_nesting(message)
        return message, size


def request_from(parts: list[Json]) -> Request:
    action, ref, name, args, kwargs, path, method = parts
    if action not in _ACTIONS or _ACTIONS[action] not in (None, len(args)):
        raise Breach("a request of an unknown form")
    if len(ref) > MAX_NAME or len(name) > MAX_NAME or name.startswith("_"):
        raise Breach("a request for a name that cannot exist")
    if (method not in _METHODS) if action == "change" else (method or path):
        raise Breach("a change of an unknown form")
    if action == "sleep" and not (type(args[0]) in (int, float) and 0 <= args[0] < 1e18):
        raise Breach("a sleep that is not a number of seconds")
    return Request(action, ref, name, args, kwargs, path, method)


def printable(text: str, limit: int) -> str:
    """A lone surrogate would break whoever writes this text out next."""
    return text[:limit] if text.isascii() else text[:limit].encode(errors="replace").decode()


def _parse(body: bytearray) -> list[Json]:
    try:
        text = body.decode("ascii")
        message, end = _DECODER.raw_decode(text)
    except (ValueError, RecursionError):
        raise Breach("a message that is not JSON, or is nested too deeply") from None
    if end != len(text) or type(message) is not list or not message or type(message[0]) is not str:
        raise Breach("a message of an unknown form")
    shape = _SHAPES.get(message[0])
    if shape is None or len(shape) != len(message) - 1:
        raise Breach("a message of an unknown form")
    for part, kinds in zip(message[1:], shape, strict=True):
        if type(part) not in kinds:
            raise Breach("a message of an unknown form")
    return message


def _check_nesting(message: Json) -> None:
    level = [message]
    for _ in range(MAX_NESTING):
        level = [
            item
            for value in level
            for item in (value.values() if type(value) is dict else value)
            if type(item) is list or type(item) is dict
        ]
        if not level:
            return
    raise Breach("a message that is nested too deeply")


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(text)
    return number


_DECODER = json.JSONDecoder(parse_float=_finite, parse_constant=_finite)
