"""Each stated limit of values, rules and tools: just under it works, and just over it is refused by name."""

import json
import math
import threading
from decimal import Decimal
from fractions import Fraction

import pytest

import ferrule
from ferrule import Agent, Image, tool
from ferrule.catalog.checks import check_for
from ferrule.catalog.schema_signature import SchemaSignature
from ferrule.core import secrets
from ferrule.core.codec import Codec, dumps
from ferrule.core.durations import seconds_in
from ferrule.core.errors import InvalidCall
from ferrule.gate import unknown
from ferrule.gate.images import image_of
from ferrule.gate.rules import Policy
from ferrule.journal.records import check_id


def nested(depth, inner=None):
    for _ in range(depth):
        inner = [inner]
    return inner


def there_and_back(value):
    assert Codec().decode(json.loads(dumps(Codec().encode(value)))) == value


def rule(when):
    Policy([{"when": when, "then": "ask"}])


def address(length):
    Image.from_url("https://a.example/".ljust(length, "a"))


LIMITS = {
    "depth": (100, lambda n: there_and_back(nested(n)), "more than 100 levels"),
    "depth of infinity": (100, lambda n: Codec().encode(nested(n - 1, math.inf)), "more than 100 levels"),
    "ranges": (10**6, lambda n: there_and_back([range(500_000), range(n - 500_000)]), "1,000,000 numbers"),
    "fraction": (65_536, lambda n: there_and_back(Fraction(1, 2**n - 1)), "65,536 bits"),
    "exponent": (1000, lambda n: check_for(Decimal).validate(f"1e-{n}", "it"), "within ±1000"),
    "foreign depth": (100, lambda n: SchemaSignature({}).validate("t", {"a": nested(n - 1)}), "100 deep"),
    "condition": (4096, lambda n: rule("true".ljust(n)), "4,096 characters"),
    "brackets": (32, lambda n: rule("(" * n + "true" + ")" * n), "32 levels"),
    "duration": (36_525, lambda n: seconds_in(f"{n}d", "it"), "100 years"),
    "run id": (200, lambda n: check_id("a run id", "é" * n), "1 to 200"),
    "media": (20 << 20, lambda n: Image("image/png", bytes(n)), "20 MiB"),
    "media address": (8192, address, "8,192 characters"),
}


@pytest.mark.parametrize(("limit", "attempt", "said"), LIMITS.values(), ids=LIMITS)
def test_a_limit_is_where_it_is_said_to_be(limit, attempt, said):
    attempt(limit)
    with pytest.raises(ValueError, match=said):
        attempt(limit + 1)


def test_a_refusal_lists_twenty_problems_and_counts_the_rest():
    for count, ending in ((20, '[19] must be an integer, got "x"'), (21, "and 1 more")):
        with pytest.raises(InvalidCall) as refused:
            check_for(list[int]).validate(["x"] * count, "it")
        assert str(refused.value).endswith(ending)


def test_the_latest_secrets_of_six_characters_are_masked():
    for secret in ("12345", "123456", *(f"key-{n:04}" for n in range(1023))):
        secrets.remember(secret)
    assert secrets.scrub("12345 123456") == f"12345 {secrets.MASK}"
    secrets.remember("one more")
    assert secrets.scrub("123456") == "123456"


def test_a_field_is_kept_up_to_256_kib():
    assert image_of("x" * ((256 << 10) - 8), None).opaque is None
    assert "more than 256" in image_of("x" * ((256 << 10) + 1), None).opaque


async def test_a_reconcile_that_takes_too_long_leaves_it_to_a_person(runtime, monkeypatch, caplog):
    monkeypatch.setattr(unknown, "RECONCILE_TIMEOUT_S", 0.02)
    over = threading.Event()

    @tool(reconcile=lambda key: over.wait(60))
    async def pay():
        raise ConnectionResetError

    with pytest.raises(ferrule.OutcomeUnknown):
        await pay()
    over.set()
    assert "it took longer than 0.02 s" in caplog.text


class Sizes(Agent):
    @tool(effect="flow")
    async def descend(self, levels: int) -> int:
        return levels and 1 + await self.descend(levels - 1)

    @tool(effect="read")
    async def measure(self, data: bytes) -> int:
        return len(data)


async def test_calls_nest_forty_deep(runtime):
    assert await Sizes().descend(40) == 40
    with pytest.raises(InvalidCall, match="more than 40 deep"):
        await Sizes().descend(41)


@pytest.mark.slow
async def test_an_argument_may_have_64_mib(runtime):
    assert await ferrule.run(Sizes().measure, bytes(64 << 20)) == 64 << 20
    with pytest.raises(InvalidCall, match="the limit is 67,108,864"):
        await ferrule.run(Sizes().measure, bytes((64 << 20) + 1))
