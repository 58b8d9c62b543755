import dataclasses
import datetime as dt
import json
from decimal import Decimal
from enum import Enum
from typing import Any, ClassVar, Generic, Literal, NamedTuple, NotRequired, TypedDict, TypeVar

import pytest
from pydantic import BaseModel, Field, RootModel

from ferrule import Agent, GenerationError, InvalidCall, PredictConfig, PredictStrategy, strategy
from tests.agents.scripts import all_told, calls, last_told, result, script, text

T = TypeVar("T")


class Mood(Enum):
    GLAD = "glad"
    SAD = "sad"


class Person(BaseModel):
    first_name: str = Field(alias="firstName")
    age: int = Field(default=30, ge=0)
    mood: Mood = Mood.GLAD


class Tags(RootModel[list[str]]):
    pass


class Page(BaseModel, Generic[T]):
    items: list[T]


class Options(BaseModel):
    fast: bool = False


class Outcome(BaseModel):
    result: int


class Tree(BaseModel):
    children: list["Tree"] = []


class Row(TypedDict):
    id: int
    note: NotRequired[str]


class Point(NamedTuple):
    x: int
    y: int = 0


@dataclasses.dataclass
class Line:
    UNIT: ClassVar[str] = "EUR"
    price: Decimal
    day: dt.date | None = None


@dataclasses.dataclass
class Box(Generic[T]):
    item: T


ANN = Person(firstName="Ann")


def producer(returns, llm, chosen=None):
    class Producer(Agent):
        @strategy(chosen)
        async def make(self, source: str = "") -> returns:
            """Make it."""
            ...

    return Producer(llm)


@pytest.mark.parametrize(
    ("returns", "code", "expected"),
    [
        (Person, "Person(first_name='Ann')", ANN),
        (Person, "{'firstName': 'Ann', 'mood': 'glad'}", ANN),
        (Person, "return_result(first_name='Ann', mood=Mood('glad'))", ANN),
        (Tags, "Tags(['a'])", Tags(["a"])),
        (Tags, "['a']", Tags(["a"])),
        (Page[Person], "Page[Person](items=[Person(first_name='Ann')])", Page[Person](items=[ANN])),
        (Page[int], "Page(items=['1'])", Page[int](items=[1])),
        (Box[int], "Box('1')", Box(1)),
        (Tree, "Tree(children=[Tree()])", Tree(children=[Tree()])),
        (Mood, "Mood.SAD", Mood.SAD),
        (Row, "Row(id='1')", {"id": 1}),
        (Point, "Point(1)", Point(1, 0)),
        (Line, "Line(1.5, dt.date(2030, 1, 2))", Line(Decimal("1.5"), dt.date(2030, 1, 2))),
        (dict[int, set[Mood]], "{1: {Mood.SAD}}", {1: {Mood.SAD}}),
        (dict[str, Any], "{'result': 1}", {"result": 1}),
        (Person | None, "None", None),
        (Options, "{'result': {'fast': True}}", Options(fast=True)),
    ],
)
async def test_code_builds_the_result_type(returns, code, expected, executor):
    value = await producer(returns, script(f"return {code}")).make()
    assert (value, type(value)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("returns", "code", "told"),
    [
        (Person, "Person(first_name='Ann', age=-1)", "age must be greater than or equal to 0"),
        (Person, "Person(first='Ann')", "did you mean first_name?"),
        (Person, """'{"firstName": "Ann", "age": "old"}'""", "age must be an integer"),
        (Page[int], "Page(items=['x'])", "items[0] must be an integer"),
        (Box[int], "Box('x')", "item must be an integer"),
        (Row, "Row(note='x')", "id is required"),
        (Literal["a", "b"], "'c'", "must be 'a' or 'b'"),
    ],
)
async def test_the_model_is_told_what_is_wrong_with_a_result(returns, code, told, executor):
    llm = script(f"return {code}", result(None))
    assert await producer(returns | None, llm).make() is None
    assert told in last_told(llm)


@pytest.mark.parametrize("arguments", [{"result": 3}, {"result": {"result": 3}}])
async def test_a_record_may_have_a_field_named_result(arguments):
    assert await producer(Outcome, script(calls(("return_result", arguments)))).make() == Outcome(result=3)


def test_the_defaults_of_predict():
    expected = {"max_retries": 10, "max_param_chars": 200_000, "max_tokens": None, "temperature": None}
    assert dataclasses.asdict(PredictConfig()) == expected


@pytest.mark.parametrize(
    ("returns", "reply", "expected"),
    [
        (str, " Hello ", "Hello"),
        (Person, 'Here it is:\n```json\n{"firstName": "Ann"}\n```', ANN),
        (list[int], '{"result": [1]}', [1]),
        (list[int], "[1]", [1]),
        (dict[str, Any], '{"result": {"a": 1}}', {"a": 1}),
        (Tree, '{"result": {"children": [{}]}}', Tree(children=[Tree()])),
        (Options | None, '{"result": {"fast": true}}', Options(fast=True)),
        (Literal["yes", "no"], "yes", "yes"),
        (Mood, '"sad"', Mood.SAD),
        (None, "Done.", None),
    ],
)
async def test_predict_reads_one_reply(returns, reply, expected):
    llm = script(text(reply))
    assert await producer(returns, llm, PredictStrategy()).make() == expected
    assert not llm.last_request.tools


async def test_predict_asks_for_the_schema_and_feeds_errors_back():
    llm = script(text('{"result": ["x"]}'), text("[1", finish_reason="length"), text('{"result": [2]}'))
    chosen = PredictStrategy(PredictConfig(max_tokens=50, temperature=0.5))
    assert await producer(list[int], llm, chosen).make() == [2]
    request = llm.last_request
    assert (request.max_tokens, request.temperature) == (50, 0.5)
    assert json.dumps(request.output_schema) in all_told(llm)
    assert "[0] must be an integer" in all_told(llm)
    assert "cut off" in last_told(llm)


async def test_predict_gives_up_after_its_retries():
    with pytest.raises(GenerationError, match="in 11 tries"):
        await producer(int, script(*[text("many")] * 11), PredictStrategy()).make()


async def test_predict_refuses_a_long_argument_which_code_is_given_whole(executor):
    with pytest.raises(InvalidCall, match="source is longer than 200,000 characters"):
        await producer(int, script(), PredictStrategy()).make("x" * 200_001)
    assert await producer(int, script(text("1")), PredictStrategy()).make("x\n" * 100_000) == 1
    assert await producer(int, llm := script("return len(source)")).make("x" * 200_001) == 200_001
    assert len(all_told(llm)) < 6000
