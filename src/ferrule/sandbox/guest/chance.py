"""Randomness and hashes that repeat from one run of the code to the next."""

from __future__ import annotations

import hashlib
import itertools
import os
import random
import uuid
import weakref
from typing import Any

_seed = b""
_draws = itertools.count()
_serials = itertools.count()
_hashes: dict[int, int] = {}
_seed_generator = random.Random.seed


def install() -> None:
    vars(os).update(urandom=_urandom, getrandom=lambda size, flags=0: _urandom(size))
    vars(random)["_urandom"] = _urandom
    # `uuid1` would ask the system for its clock and its network address.
    vars(uuid).update(_generate_time_safe=None, _node=1 << 40)
    random.Random.seed = _seed_or_draw  # type: ignore[method-assign]
    random.seed = vars(random)["_inst"].seed


def seed(secret: str) -> None:
    global _seed
    _seed = secret.encode()
    random.seed(_seed)


def repeatable(cls: Any) -> Any:
    """The outermost decorator of each class in a cell: instances hash by serial number, not by address."""
    if isinstance(cls, type) and vars(object)["__hash__"] is cls.__hash__:
        cls.__hash__ = serial_hash  # type: ignore[method-assign,assignment]
    return cls


def serial_hash(value: object) -> int:
    key = id(value)
    if key not in _hashes:
        try:
            weakref.finalize(value, _hashes.pop, key, None)
        except TypeError:
            return 0
        _hashes[key] = next(_serials)
    return _hashes[key]


def _urandom(size: int) -> bytes:
    if size < 0:
        raise ValueError("negative argument not allowed")
    return hashlib.shake_256(b"%s %d" % (_seed, next(_draws))).digest(size)


def _seed_or_draw(self: random.Random, a: Any = None, version: int = 2) -> None:
    _seed_generator(self, int.from_bytes(_urandom(32)) if a is None else a, version)
