import functools
from collections.abc import AsyncIterator

import pytest

import ferrule
from ferrule import Agent, InvalidCall, NotFound, Waiting, hidden, tool


async def names_in(runtime, method, *args):
    await ferrule.run(method, *args, run_id="r")
    return [call.name for call in (await runtime.show("r")).calls]


def logged(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return ["logged", function(*args, **kwargs)]

    return wrapper


class Mailer:
    def __init__(self):
        self.sent = 0

    def send(self, to: str) -> int:
        self.sent += 1
        return self.sent


class Greets:
    def greet(self, times: int) -> str:
        return "hi" * times


class Base(Agent):
    def price(self, n: int) -> int:
        return n * 2


class Office(Greets, Base):
    def __init__(self):
        self.mailer = Mailer()
        self._private = Mailer()

    def price(self, n: int) -> int:
        return super().price(n) + 1

    def countdown(self, n: int) -> int:
        return n and self.countdown(n - 1)

    @staticmethod
    def double(n: int) -> int:
        return n * 2

    @classmethod
    def label(cls, n: int) -> str:
        return f"{cls.__name__} {n}"

    @logged
    @tool(effect="read")
    def decorated(self, n: int):
        return n

    @hidden
    def helper(self, n: int):
        return n

    @tool(effect="read")
    async def lines(self, n: int) -> AsyncIterator[int]:
        for line in range(n):
            yield line

    @tool(effect="flow")
    async def mail(self):
        assert isinstance(self.mailer, Mailer)
        self._private.send("unrecorded")
        return self.mailer.send("a"), notify("b")


@tool(effect="idempotent")
def notify(who: str) -> str:
    return ferrule.current_call().idempotency_key


@pytest.mark.parametrize(
    ("method", "result"),
    [("greet", "hihi"), ("price", 5), ("double", 4), ("label", "Office 2"), ("decorated", ["logged", 2])],
)
async def test_every_kind_of_public_method_is_one_validated_call(runtime, method, result):
    assert getattr(Office(), method)("2") == result
    [run] = await runtime.runs()
    assert [call.name for call in (await runtime.show(run.id)).calls] == [f"office.{method}"]
    with pytest.raises(InvalidCall, match=f"office.{method}"):
        getattr(Office(), method)("two")


async def test_a_method_that_calls_itself_makes_a_call_each_time(runtime):
    assert await names_in(runtime, Office().countdown, 2) == ["office.countdown"] * 3


async def test_endless_nesting_is_refused(runtime):
    with pytest.raises(InvalidCall, match="nested more than 40 deep"):
        Office().countdown(100)


async def test_a_hidden_method_is_an_ordinary_one_for_the_host(runtime):
    assert Office().helper("two") == "two"
    assert await runtime.runs() == []


async def test_a_flow_calls_plain_tool_objects_and_marked_functions_through_the_gate(runtime):
    assert await names_in(runtime, Office().mail) == ["office.mail", "mailer.send", "test_governed.notify"]


async def test_approval_holds_on_a_class_that_is_no_agent(runtime):
    class Bank:
        @tool(approval=True)
        async def pay(self):
            pytest.fail("it ran without approval")

        @tool(effect="flow")
        async def settle(self):
            await self.pay()

    with pytest.raises(Waiting, match=r"bank\.pay"):
        await ferrule.run(Bank().settle, wait=False)


async def test_a_stream_is_given_as_it_comes_and_recorded_whole(runtime):
    assert [line async for line in Office().lines("3")] == [0, 1, 2]
    assert (await runtime.runs())[0].result == [0, 1, 2]


def test_current_call_outside_a_tool_says_so():
    with pytest.raises(NotFound, match="only inside a tool"):
        ferrule.current_call()
