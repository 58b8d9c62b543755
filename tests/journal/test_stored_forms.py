"""What a journal holds is read by every later version, so a form here may be added to and never changed."""

import datetime as dt
import json
from collections import Counter, OrderedDict, defaultdict, deque
from dataclasses import dataclass
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from pathlib import Path
from uuid import UUID
from zoneinfo import ZoneInfo

import pytest
from pydantic import BaseModel

from ferrule.core.plain import fingerprint
from ferrule.gate.images import changed


class Size(Enum):
    SMALL = "s"


@dataclass
class Box:
    width: int


class Patch(BaseModel):
    name: str | None = None


FORMS = {
    '{"$":"decimal","v":"19.90"}': Decimal("19.90"),
    '{"$":"float","v":"inf"}': float("inf"),
    '{"$":"int","v":"0x1' + "0" * 1024 + '"}': 2**4096,
    '{"$":"fraction","v":["0x1","0x3"]}': Fraction(1, 3),
    '{"$":"complex","v":"(1+2j)"}': 1 + 2j,
    '{"$":"datetime","v":"2026-01-02T03:04:00+01:00[Europe/Oslo]"}': dt.datetime(
        2026, 1, 2, 3, 4, tzinfo=ZoneInfo("Europe/Oslo")
    ),
    '{"$":"date","v":"2026-01-02"}': dt.date(2026, 1, 2),
    '{"$":"time","v":"03:04:00"}': dt.time(3, 4),
    '{"$":"timedelta","v":[1,2,3]}': dt.timedelta(1, 2, 3),
    '{"$":"bytes","v":"AP8="}': b"\x00\xff",
    '{"$":"uuid","v":"00000000-0000-0000-0000-000000000007"}': UUID(int=7),
    '{"$":"path","v":"notes.txt"}': Path("notes.txt"),
    '{"$":"range","v":[0,9,3]}': range(0, 9, 3),
    '{"$":"tuple","v":[1]}': (1,),
    '{"$":"set","v":[1]}': {1},
    '{"$":"frozenset","v":[1]}': frozenset([1]),
    '{"$":"deque","v":[1]}': deque([1]),
    '{"$":"dict","v":[[1,2]]}': {1: 2},
    '{"$":"dict","v":[["a",1]],"as":"Counter"}': Counter("a"),
    '{"$":"dict","v":[["a",1]],"as":"OrderedDict"}': OrderedDict(a=1),
    '{"$":"dict","v":[["a",1]],"factory":"int"}': defaultdict(int, a=1),
    '{"$":"enum","type":"HERE:Size","name":"SMALL","v":"s"}': Size.SMALL,
    '{"$":"record","type":"HERE:Box","fields":{"width":3}}': Box(3),
    '{"$":"record","type":"HERE:Patch","fields":{"name":null},"unset":["name"]}': Patch(),
}


def test_each_kind_of_value_is_written_and_read_as_it_always_was(runtime):
    values = runtime.journal.values()
    for form, value in FORMS.items():
        text = form.replace("HERE", __name__)
        read = values.read_result(text)
        assert (type(read), read) == (type(value), value)
        assert values.write_result(read) == values.write_result(value) == text


def test_a_recorded_call_is_still_recognised_by_its_arguments():
    assert fingerprint({"all": [json.loads(form) for form in FORMS]}) == (
        "62c4f8e598ccd3662c5ce9be0b0553f3",
        "",
    )


@pytest.mark.parametrize(
    ("before", "change", "after"),
    [
        (1, {"is": 2}, 2),
        ({"a": 1}, {"now": {"b": 2}}, {"b": 2}),
        ({"a": 1}, {"keys": {"b": 2}}, {"a": 1, "b": 2}),
        ([1], {"from": 1, "items": [2]}, [1, 2]),
    ],
)
def test_each_kind_of_change_to_a_field_is_made_again(runtime, before, change, after):
    assert changed(before, change, runtime.journal.values(), shared=False) == after
