"""Typed JSON, read from any text and written from any value.

Reading raises only `CodecError`. What was written comes back the same. A fingerprint does not depend on the
order of keys or sets, and two values share one only if they are the same. No form holds a secret's text, and
no key hides another from a rule.
"""

import datetime as dt
import json
import math
import random
from collections import deque
from decimal import Decimal
from fractions import Fraction
from functools import cache
from pathlib import Path
from uuid import UUID
from zoneinfo import ZoneInfo

from pydantic import BaseModel, SecretStr

from ferrule.core.codec import Codec, CodecError, dumps
from ferrule.core.media import Image
from ferrule.core.plain import fingerprint, plain
from ferrule.journal.values import Values
from ferrule.store.keyring import Key

MODULES = ["ferrule.core.codec", "ferrule.core.plain", "ferrule.core.records", "ferrule.journal.values"]
SECRET = "hunter2-\u00e9"
WORDS = ("", "$", "v", "1", "None", "a", "root", "cls", "decimal", "\0", "\udcff")


class Form(BaseModel, extra="allow"):
    cls: object = None
    note: object = None


class Untrusting(Codec):
    trusted = False


class OneKey:
    """A vault's cipher, without its database."""

    key = Key("k" * 32)
    seal, unseal = staticmethod(cache(key.seal)), staticmethod(key.unseal)

    def digest(self, secret):
        return self.key.mac(b"digest", secret)


def check(data):
    read_as_text(data)
    stream = iter(data)
    blobs = {}
    values = Values(OneKey(), blobs.__getitem__)
    one, other = build(stream), build(stream)
    text = values.write(encoded := values.encode(one))
    blobs.update(values.blobs)
    assert exact(values.read_result(text)) == exact(one)
    assert "hunter2" not in text + dumps(plain(encoded))
    assert fingerprint(values.encode(shuffled(one, random.Random(data)))) == fingerprint(encoded)
    assert (fingerprint(values.encode(other)) == fingerprint(encoded)) == (meaning(other) == meaning(one))
    if type(one) is dict:
        seen = plain(encoded)
        assert len(seen) == len(one)
        assert all(seen[key] == plain(values.encode(item)) for key, item in one.items() if type(key) is str)


def read_as_text(data):
    try:
        given = json.loads(data)
    except (ValueError, RecursionError):
        return
    try:
        once = Codec().encode(Untrusting().decode(given))
    except CodecError:
        return
    assert dumps(Codec().encode(Codec().decode(json.loads(dumps(once))))) == dumps(once)
    plain(once), fingerprint(once)


def build(stream, depth=0, hashable=False):
    """Few values of each kind, so that equal ones and near misses are common."""
    kind, n = next(stream, 0) % (13 if hashable or depth > 4 else 20), next(stream, 0)
    if kind < 13:
        return scalar(kind, n)

    def parts(hashable=False):
        return [build(stream, depth + 1, hashable) for _ in range(n % 4)]

    if kind < 16:
        return (list, tuple, deque)[kind - 13](parts())
    if kind == 16:
        return (set, frozenset)[n & 4 > 0](parts(hashable=True))
    if kind == 17:
        return Form(**{WORDS[next(stream, 0) % 9]: part for part in parts()})
    return dict(zip(parts(hashable=True), parts(), strict=True))


def scalar(kind, n):
    day = (
        dt.datetime.min,
        dt.datetime.max,
        dt.datetime(2030, 3, 31, 2, 30),
        dt.datetime(2030, 10, 27, 2, 30),
    )
    zone = (None, dt.UTC, ZoneInfo("Europe/Berlin"))[n % 3]
    choices = (
        (None, True, False),
        (0, 1, -1, 2**63, 2**5000),
        (0.0, -0.0, 1.0, 0.1, math.inf, -math.inf),
        WORDS,
        tuple(map(Decimal, ("1", "1.0", "10E-1", "0", "-0.00", "1E+30", "0." + "1" * 40, "Infinity"))),
        (b"", b"a", bytes(2000)),
        tuple(each.replace(tzinfo=zone, fold=n >> 7) for each in day),
        (dt.date.min, dt.time(1, 2), dt.timedelta(-1), dt.timedelta.max),
        (UUID(int=1), Path("a"), Path("1")),
        (Fraction(1, 3), Fraction(1), 1j),
        (range(3), range(10**7), range(0, -(10**30), -1)),
        (Image("image/png", b"x"), Image("image/png", url="https://example.com/a")),
        tuple(SecretStr(SECRET + tail) for tail in "abc"),
    )[kind]
    return choices[n % len(choices)]


def shuffled(value, chance):
    if type(value) is dict:
        return {key: shuffled(value[key], chance) for key in chance.sample(list(value), len(value))}
    if type(value) in (set, frozenset):
        return type(value)(chance.sample(list(value), len(value)))
    if type(value) in (list, tuple, deque):
        return type(value)(shuffled(item, chance) for item in value)
    return value


def exact(value):
    """All that can be seen of a value."""
    if isinstance(value, Form):
        return Form, sorted(value.model_fields_set), {name: exact(item) for name, item in value}
    if type(value) is dict:
        return dict, [(exact(key), exact(item)) for key, item in value.items()]
    if type(value) in (list, tuple, deque):
        return type(value), list(map(exact, value))
    return type(value), str(value) if type(value) is Decimal else meaning(value)


def meaning(value):
    """What makes two calls the same call, worked out without the codec."""
    kind = type(value)
    if kind in (dict, Form):
        return dict, frozenset((meaning(key), meaning(item)) for key, item in dict(value).items())
    if kind in (list, tuple, deque, set, frozenset):
        return kind, (frozenset if kind in (set, frozenset) else tuple)(map(meaning, value))
    if kind is dt.datetime:
        return kind, value.isoformat(), str(value.tzinfo)
    return kind, repr(value) if kind is float else value


def _written(value):
    return dumps(Codec().encode(value)).encode()


SEEDS = [
    *(_written([scalar(kind, n) for n in (0, 5)]) for kind in range(12) if kind != 10),
    _written({1: {range(3)}, "$": (deque([frozenset()]),)}),
    bytes([18, 2, 1, 0, 1, 1, 12, 0, 12, 1, 18, 2, 1, 1, 1, 0, 12, 0, 12, 1]),  # two secrets, swapped
    bytes([18, 2, 3, 5, 8, 1, 1, 0, 1, 1]),  # "a" beside Path("a")
    bytes([17, 1, 1, 1, 7, 17, 1, 1, 1, 1]),
    *(bytes([6, n]) for n in (2, 5, 8, 11, 131)),
    bytes([10, 1, 10, 2]),
]
