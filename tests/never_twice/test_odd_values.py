"""No argument, result or field makes an effect look like a failure, or changes a call that was approved."""

import dataclasses
import uuid
from collections import Counter, OrderedDict, defaultdict

import pytest
from pydantic import BaseModel, Field, field_validator

import ferrule
from ferrule import Agent, tool
from ferrule.core.errors import Lost
from ferrule.core.plain import fingerprint, plain
from ferrule.gate.images import BoundedValues, image_of
from ferrule.journal import values as stored


class Order(BaseModel):
    id: uuid.UUID = Field(default_factory=uuid.uuid4)
    item: str
    note: str | None = None


TEA = {"id": str(uuid.UUID(int=1)), "item": "tea"}


class Draft(BaseModel, extra="allow"):
    note: str | None = None


class Receipt(BaseModel):
    code: str

    @field_validator("code", mode="before")
    @classmethod
    def _upper(cls, code):
        return code.upper()


@dataclasses.dataclass
class Pair:
    left: object
    right: object


class Shop(Agent):
    def __init__(self, effects, then=lambda shop: None):
        super().__init__()
        self._ferrule_effects, self._ferrule_then = effects, then
        self.draft, self.tally = Draft(), Counter()

    @tool(approval=True)
    async def place(self, order: Order) -> None:
        self._ferrule_effects.append(order)

    @tool(effect="flow")
    async def place_one(self) -> None:
        await self.place({"item": "tea"})

    async def pay(self) -> Receipt:
        self._ferrule_effects.append("paid")
        return self._ferrule_then(self)

    @tool(approval=True)
    async def report(self) -> None:
        pass

    @tool(effect="flow")
    async def insist(self, report: bool = False):
        for _ in range(3):
            try:
                receipt = await self.pay()
            except Exception:
                continue
            if report:
                await self.report()
            return receipt


async def request_of(work):
    with pytest.raises(ferrule.Waiting) as waiting:
        await work
    return waiting.value.approvals[0]


def nested(wrap, levels):
    value = []
    for _ in range(levels):
        value = wrap(value)
    return value


def in_itself_twice():
    value = []
    value += [value, value]
    return value


UNKEEPABLE = {
    "deep": lambda: nested(lambda inner: [inner], 150),
    "aliases": lambda: nested(lambda inner: [inner] * 9, 30),
    "aliases in dicts": lambda: nested(lambda inner: {"a": inner, "b": (inner,)}, 40),
    "aliases in records": lambda: nested(lambda inner: Pair(inner, inner), 60),
    "in itself twice": in_itself_twice,
    "one long text many times": lambda: ["x" * 200_000] * 200_000,
}


@pytest.mark.parametrize("kind", UNKEEPABLE)
async def test_a_field_that_cannot_be_kept_is_named_as_lost_and_its_effect_is_not_repeated(runtime, kind):
    def keep(shop):
        shop.kept = UNKEEPABLE[kind]()

    await ferrule.run(Shop(effects := [], keep).insist, run_id="one")
    await ferrule.run((again := Shop(effects)).insist, run_id="one")
    assert effects == ["paid"]
    with pytest.raises(Lost, match=r"Shop\.kept"):
        len(again.kept)


async def test_an_agent_may_start_with_a_field_that_is_too_deep(runtime):
    shop = Shop(effects := [])
    shop.kept = UNKEEPABLE["deep"]()
    await ferrule.run(shop.insist)
    assert effects == ["paid"]


def test_a_result_of_records_with_shared_parts_is_lost_and_not_endless(runtime):
    values = runtime.journal.values()
    values.max_size = 100_000
    assert "more than 100,000 bytes" in values.write_result(UNKEEPABLE["aliases in records"]())


def test_a_buffer_in_a_list_is_not_taken_for_bytes(runtime):
    values = BoundedValues(runtime.journal.vault, runtime.journal.read_blob)
    assert image_of([memoryview(b"abc")], values).opaque == "a live memoryview"


async def test_a_tool_that_fails_to_save_its_state_has_not_failed(runtime, caplog):
    class Forgetful(Shop):
        def __ferrule_save__(self):
            return {0: "unpaid"}[len(self._ferrule_effects)]

    await ferrule.run(Forgetful(effects := []).insist)
    assert effects == ["paid"] and "Forgetful could not save its state: KeyError" in caplog.text


async def test_changes_that_are_too_large_together_do_not_fail_their_call(runtime, monkeypatch, caplog):
    monkeypatch.setattr(stored, "MAX_VALUE", 100_000)
    shop = Shop(effects := [], lambda shop: vars(shop).update(a="a" * 60_000, b="b" * 60_000))
    await ferrule.run(shop.insist)
    assert effects == ["paid"] and "a resume will lack what shop.pay changed" in caplog.text


def drop(shop):
    raise ConnectionResetError


async def test_a_resolution_that_upsets_a_validator_still_says_that_it_happened(runtime):
    def start():
        return ferrule.run(Shop(effects, drop).insist, run_id="one", wait=False)

    effects = []
    await ferrule.resolve((await request_of(start())).id, "done", {"code": 5})
    assert await start() == {"code": 5} and effects == ["paid"]


async def test_a_resolution_that_can_no_longer_be_read_is_not_taken_for_a_failure(runtime, monkeypatch):
    def start():
        return ferrule.run(Shop(effects, drop).insist, run_id="one", wait=False)

    effects = []
    await ferrule.resolve((await request_of(start())).id, "done", Receipt(code="a"))
    with monkeypatch.context() as changed, pytest.raises(Lost, match=r"shop\.pay cannot be read"):
        changed.setattr(Receipt, "model_construct", None)
        await start()
    assert await start() == Receipt(code="A") and effects == ["paid"]


@pytest.mark.parametrize(("method", "arguments"), [("place", [{"item": "tea"}]), ("place_one", [])])
async def test_the_default_id_that_the_approver_saw_is_the_one_that_runs(runtime, method, arguments):
    def start():
        return ferrule.run(getattr(Shop(effects), method), *arguments, run_id="one", wait=False)

    effects = []
    request = await request_of(start())
    await ferrule.approve(request.id)
    await start()
    await start()
    assert [str(order.id) for order in effects] == [request.arguments["order"]["id"]]


async def test_a_repeat_without_a_key_joins_though_validation_makes_up_an_id(runtime):
    shop = Shop(effects := [])
    runtime.catalog.add_object(shop)

    def start():
        return runtime.call("shop.place", {"order": {"item": "tea"}}, wait=False)

    request = await request_of(start())
    assert (await request_of(start())).id == request.id
    await ferrule.approve(request.id)
    await start()
    assert [str(order.id) for order in effects] == [request.arguments["order"]["id"]]


@pytest.mark.parametrize(
    ("first", "second"),
    [(TEA, TEA | {"note": None}), (Order(item="tea"), Order(item="tea"))],
    ids=["a field that is cleared", "two orders that the caller built"],
)
async def test_an_approval_does_not_pass_to_another_call(runtime, first, second):
    request = await request_of(ferrule.run(Shop(effects := []).place, first, run_id="one", wait=False))
    await ferrule.approve(request.id)
    with pytest.raises(ferrule.Conflict, match="other arguments"):
        await ferrule.run(Shop(effects).place, second, run_id="one", wait=False)
    assert effects == []


async def test_a_model_and_its_fields_as_a_dict_are_the_same_call(runtime):
    asked = [
        await request_of(ferrule.run(Shop([]).place, order, run_id="one", wait=False))
        for order in (Order(**TEA), TEA)
    ]
    assert asked[0].id == asked[1].id


async def test_fields_that_were_changed_in_place_come_back_whole(runtime):
    def change(shop):
        shop.draft.note, shop.draft.colour = "urgent", "red"
        shop.tally["tea"] += 1

    await ferrule.run(Shop([], change).insist, run_id="one")
    await ferrule.run((again := Shop([])).insist, run_id="one")
    assert again.draft.model_dump(exclude_unset=True) == {"note": "urgent", "colour": "red"}
    assert again.tally.most_common() == [("tea", 1)]


@pytest.mark.parametrize(
    "value", [Counter("aab"), Counter([1]), OrderedDict(b=1, a=2), defaultdict(list, {"$": [1]})], ids=repr
)
def test_the_standard_dicts_come_back_as_themselves_and_otherwise_count_as_dicts(runtime, value):
    values = runtime.journal.values()
    assert repr(values.read_result(values.write_result([value]))) == repr([value])
    for view in (plain, fingerprint):
        assert view(values.encode(value)) == view(values.encode(dict(value)))
