"""What the journal has stored comes back as it was, and gives no secret away."""

import random

import pytest
from pydantic import BaseModel, Field, SecretStr

import ferrule
from ferrule import Agent, tool
from ferrule.core import secrets
from ferrule.core.errors import Lost
from ferrule.core.plain import fingerprint


@pytest.fixture
def values(runtime):
    return runtime.journal.values()


class Patch(BaseModel):
    name: str | None = None
    email: str | None = None


class Awkward(BaseModel):
    cls: str
    source: str = Field(alias="target")
    target: str = Field(alias="to")


class Customers(Agent):
    @tool(approval=True)
    async def update(self, patch: Patch) -> dict:
        return patch.model_dump(exclude_unset=True)


async def test_a_field_that_was_not_given_is_still_not_given_after_a_resume(runtime):
    with pytest.raises(ferrule.Waiting) as waiting:
        await runtime.start(Customers, "update", {"patch": {"name": "Ada"}}, run_id="one").result(wait=False)
    await runtime.approve(waiting.value.approvals[0].id)
    assert await runtime.handle("one").result() == {"name": "Ada"}


@pytest.mark.parametrize("value", [Awkward(cls="cat", target="a", to="b"), range(10**7)], ids=type)
def test_what_was_written_can_be_read(values, value):
    assert values.read_result(values.write_result(value)) == value


def test_secrets_that_change_places_make_another_call(values):
    a, b = SecretStr("first-key"), SecretStr("second-key")
    one, reordered, swapped = (
        fingerprint(values.encode(each)) for each in ({1: a, 2: b}, {2: b, 1: a}, {2: a, 1: b})
    )
    assert one == reordered != swapped


@pytest.mark.parametrize("secret", ["hunter2-é", 'hunter2-"'])
def test_an_error_keeps_no_secret_that_json_would_escape(values, secret):
    secrets.remember(secret)
    assert "hunter2" not in values.write_error(ValueError(f"{secret} was refused"))


class Billing(Agent):
    def __init__(self, paid, answer):
        super().__init__()
        self._ferrule_paid, self._ferrule_answer = paid, answer

    async def pay(self):
        self._ferrule_paid.append(1)
        return self._ferrule_answer()

    @tool(approval=True)
    async def report(self):
        pass

    @tool(effect="flow")
    async def settle(self):
        for _ in range(3):
            try:
                await self.pay()
                break
            except Exception:
                continue
        await self.report()


async def test_a_lost_connection_is_an_unknown_outcome_whatever_its_message_holds(runtime):
    def drop():
        raise ConnectionResetError("while sending caf\udce9.pdf")

    with pytest.raises(ferrule.Waiting) as waiting:
        await ferrule.run(Billing(paid := [], drop).settle, wait=False)
    assert paid == [1] and waiting.value.approvals[0].kind == "unknown"


async def test_a_result_that_can_no_longer_be_read_is_not_taken_for_a_failure(runtime, monkeypatch):
    def start():
        return ferrule.run(Billing(paid, Patch).settle, run_id="one", wait=False)

    paid = []
    with pytest.raises(ferrule.Waiting):
        await start()
    with monkeypatch.context() as patch:
        patch.setattr(Patch, "model_construct", lambda: None)  # as when its class has changed
        with pytest.raises(Lost, match=r"recorded result of billing\.pay cannot be read"):
            await start()
    with pytest.raises(ferrule.Waiting):
        await start()
    assert paid == [1]


@pytest.mark.cluster
async def test_the_longest_names_fit_postgresqls_indexes(database_url, monkeypatch, tmp_path):
    def incompressible(seed):
        return "".join(map(chr, random.Random(seed).sample(range(0x20000, 0x2A000), 200)))

    monkeypatch.setenv("FERRULE_PROJECT_NAME", incompressible(1))
    async with ferrule.Runtime(project=tmp_path) as runtime:
        with pytest.raises(ferrule.Waiting) as waiting:
            await ferrule.run(Customers().update, {"name": "\0"}, run_id=incompressible(2), wait=False)
        await runtime.approve(waiting.value.approvals[0].id, always=True)
        assert await ferrule.run(Customers().update, {"name": "\0"}, run_id=incompressible(2)) == {
            "name": "\0"
        }


@pytest.mark.parametrize("leaf", [None, "x" * 1000], ids=["parts", "text"])
@pytest.mark.parametrize("double", [lambda x: [x, x], lambda x: (x, x), lambda x: {"a": x, "b": x}])
def test_a_value_whose_shared_parts_make_it_endless_is_given_up_on(values, leaf, double):
    values.max_size, value = 100_000, leaf
    for _ in range(60):
        value = double(value)
    assert "more than 100,000 bytes" in values.write_result(value)
    assert values.read_result(values.write_result([leaf])) == [leaf]
