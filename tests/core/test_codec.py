import datetime as dt
import json
import random
from decimal import Decimal
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ferrule.core import secrets
from ferrule.core.codec import Codec, CodecError, dumps
from ferrule.core.plain import fingerprint, plain

CODEC = Codec()
QUICK = settings(max_examples=80, derandomize=True, deadline=None, database=None)

hashable = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(allow_nan=False),
    st.text(st.characters()),
    st.just("$"),
    st.binary(),
    st.decimals(allow_nan=False),
    st.dates(),
    st.datetimes(),
    st.timedeltas(),
    st.uuids(),
)
values = st.recursive(
    hashable,
    lambda inner: st.one_of(
        st.lists(inner), st.lists(inner).map(tuple), st.sets(hashable), st.dictionaries(hashable, inner)
    ),
    max_leaves=12,
)


@QUICK
@given(values)
def test_a_value_comes_back_as_it_was(value):
    back = CODEC.decode(json.loads(dumps(CODEC.encode(value))))
    assert (back, type(back)) == (value, type(value))


@QUICK
@given(st.dictionaries(hashable, values, max_size=5), st.integers())
def test_the_order_of_keys_does_not_change_a_calls_identity(mapping, seed):
    items = list(mapping.items())
    random.Random(seed).shuffle(items)
    assert fingerprint(CODEC.encode(dict(items))) == fingerprint(CODEC.encode(mapping))


@QUICK
@given(st.decimals(allow_nan=False, allow_infinity=False), st.decimals(allow_nan=False, allow_infinity=False))
def test_decimals_are_one_argument_exactly_when_they_are_equal(a, b):
    sign, digits, exponent = a.as_tuple()
    padded = Decimal((sign, (*digits, 0, 0), exponent - 2))
    assert fingerprint(CODEC.encode(padded)) == fingerprint(CODEC.encode(a))
    assert (fingerprint(CODEC.encode(a)) == fingerprint(CODEC.encode(b))) == (a == b)


def test_a_value_that_holds_itself_is_refused():
    loop = []
    loop.append(loop)
    with pytest.raises(CodecError, match="nested more than 100"):
        CODEC.encode(loop)


@pytest.mark.parametrize(
    "data",
    [
        {"$": "decimal", "v": "x"},
        {"$": "date"},
        {"$": "pickle", "v": ""},
        {"$": "range", "v": [0, 10**9, 1]},
        {"$": "value", "type": "ferrule.nowhere:Thing", "fields": {}},
        {"$": "value", "type": "ferrule.__main__:main", "fields": {}},
    ],
)
def test_malformed_data_is_one_kind_of_error(data):
    with pytest.raises(CodecError):
        CODEC.decode(data)


@pytest.mark.parametrize(
    "moment",
    [
        dt.datetime(2030, 3, 31, 2, 30),  # the clocks skip it
        dt.datetime(2030, 10, 27, 2, 30, fold=1),
        dt.datetime.min,
    ],
)
def test_a_moment_keeps_its_wall_clock_and_zone(moment):
    moment = moment.replace(tzinfo=ZoneInfo("Europe/Berlin"))
    assert repr(CODEC.decode(CODEC.encode(moment))) == repr(moment)


@pytest.mark.parametrize("order", [1, -1])
def test_a_key_that_reads_like_another_does_not_hide_it_from_a_rule(order):
    seen = plain(CODEC.encode(dict([("amount", 100), (Path("amount"), 1)][::order])))
    assert seen["amount"] == 100 and sorted(seen.values()) == [1, 100]


def test_a_secret_is_masked_as_a_key_too():
    secrets.remember("hunter2")
    assert plain(CODEC.encode({"hunter2": "hunter2"})) == {secrets.MASK: secrets.MASK}
