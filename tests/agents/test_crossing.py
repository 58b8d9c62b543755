"""Values that the code forges, by writing to its channel."""

import sys
from dataclasses import dataclass
from enum import Flag

import pytest

from ferrule import Agent, Image
from ferrule.agents.crossing import Crossing
from ferrule.core.errors import InvalidCall


@dataclass
class Card:
    owner: str
    _pin: str = "4711"


class Right(Flag):
    READ = 1
    WRITE = 2


def test_a_refused_enum_does_not_quote_a_records_hidden_field():
    crossing = Crossing(Agent())
    both = crossing.encode(Right(3))
    assert crossing.receive(both) == Right.READ | Right.WRITE
    with pytest.raises(InvalidCall, match=r"^Right has no such member$"):
        crossing.receive(both | {"v": crossing.encode(Card("Ada"))})


def test_a_records_number_does_not_pass_for_a_secrets():
    crossing = Crossing(Agent())
    with pytest.raises(InvalidCall, match="that secret is not known"):
        crossing.receive({"$": "secret", "ref": crossing.encode(Card("Ada"))["origin"]})


def test_refused_media_does_not_quote_a_records_hidden_field():
    crossing = Crossing(Agent())
    image = crossing.encode(Image("image/png", b"x"))
    image["fields"]["media_type"] = crossing.encode(Card("Ada"))
    with pytest.raises(InvalidCall, match=r"got a Card$"):
        crossing.receive(image)


@pytest.mark.parametrize("kind", ["set", "frozenset", "dict"])
def test_keys_that_share_a_hash_are_refused_before_they_take_quadratic_time(kind):
    def colliding(count):
        keys = [number * sys.hash_info.modulus for number in range(count)]
        return {"$": kind, "v": [[key, None] for key in keys] if kind == "dict" else keys}

    assert len(Crossing(Agent()).receive(colliding(100))) == 100
    with pytest.raises(InvalidCall, match="at most 100 keys of a set or dict may have the same hash"):
        Crossing(Agent()).receive(colliding(101))
