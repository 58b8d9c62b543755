"""Each stated limit, just under and just over."""

from types import SimpleNamespace
from typing import Annotated

import pytest
from pydantic import AfterValidator

from ferrule import (
    Agent,
    ContextOverflow,
    FakeLLMClient,
    Feedback,
    Image,
    InvalidCall,
    PredictConfig,
    PredictStrategy,
    strategy,
)
from ferrule.agents import crossing, host
from ferrule.agents.preview import media_in, preview
from ferrule.agents.template import expand
from ferrule.agents.window import requests
from ferrule.agents.window.summaries import Plan
from ferrule.models.reading import json_in
from tests.agents.scripts import output_of, script, text


class Drawer:
    def open(self) -> None: ...


class Studio(Agent):
    def pictures(self, count: int) -> list[Image]:
        return [Image("image/png", bytes([number])) for number in range(count)]

    def drawer(self) -> Drawer:
        return Drawer()

    async def work(self) -> None: ...

    @strategy(PredictStrategy(PredictConfig()))
    async def title(self, essay: str) -> str: ...


async def test_a_cell_shows_twenty_things(executor):
    assert await output_of(Studio().work, "show(self.pictures(20))") == "(no output)"
    assert "at most 20" in await output_of(Studio().work, "show(self.pictures(21))")


async def test_handles_have_a_limit_and_the_model_is_told_that_the_tool_ran(executor, monkeypatch):
    monkeypatch.setattr(crossing, "MAX_HANDLES", 3)
    told = await output_of(Studio().work, "for held in range(2, 9):\n    self.drawer()\n    print(held)")
    assert told.startswith("2\n3\nTraceback") and "did run" in told and "at most 3 live objects" in told


async def test_a_predictions_argument_is_refused_and_never_cut():
    assert await Studio().title("x" * 200_000, llm=script(text("Xs"))) == "Xs"
    with pytest.raises(InvalidCall, match="longer than 200,000 characters"):
        await Studio().title("x" * 200_001, llm=script())


def test_an_agent_has_two_hundred_context_blocks():
    agent = Studio(context={f"note {number}": number for number in range(200)})
    with pytest.raises(InvalidCall, match="at most 200"):
        agent.context["more"] = 1
    assert len(agent.context) == 200


def test_a_docstring_has_limits_on_a_value_and_an_expression():
    assert expand("{x}", {"x": "a" * 10_000}, {}) == "a" * 10_000
    assert "left out" in expand("{x}", {"x": "a" * 10_001}, {})
    under, over = "x" * 499, "x" * 500
    assert expand(f"{{{under}}} {{{over}}}", {under: 1, over: 2}, {}) == f"1 {{{over}}}"


def test_a_preview_says_whether_it_is_whole():
    assert [preview("x" * size, 4_000)[1] for size in (3_998, 3_999)] == [True, False]


def test_media_is_found_among_the_first_thousand_items():
    image = Image("image/png", b"x")
    assert [media_in({"items": [0] * before + [image]}) for before in (999, 1_000)] == [[image], []]


def test_json_is_found_after_fewer_than_two_hundred_false_starts():
    assert json_in("[a] " * 199 + '{"found": true}') == {"found": True}
    with pytest.raises(ValueError, match="not valid JSON"):
        json_in("[a] " * 200 + '{"found": true}')


async def test_filling_a_field_checks_each_new_item_once(executor):
    checked = []
    counted = Annotated[int, AfterValidator(lambda number: checked.append(number) or number)]

    class Tally(Agent):
        by_name: dict[str, counted] = {}
        seen: set[counted] = set()
        groups: dict[str, list[counted]] = {"a": []}

        async def work(self) -> None: ...

    fill = "for n in '012':\n    self.by_name[n] = n; self.seen.add(n); self.groups['a'].append(n)"
    tally = Tally()
    assert "must be" in await output_of(tally.work, fill + "\nself.groups['a'].append('x')")
    assert (tally.by_name, tally.seen, tally.groups) == (
        {"0": 0, "1": 1, "2": 2},
        {0, 1, 2},
        {"a": [0, 1, 2]},
    )
    assert sorted(checked) == [0, 0, 0, 1, 1, 1, 2, 2, 2]


def test_a_preview_is_twelve_levels_deep():
    def nested(depth):
        return [nested(depth - 1)] if depth else ["core"]

    assert ["core" in preview(nested(depth), 4_000)[0] for depth in (12, 13)] == [True, False]


def test_media_is_found_among_the_first_ten_thousand_values():
    image = Image("image/png", b"x")
    found = [media_in({f"v{n}": n for n in range(before)} | {"last": image}) for before in (9_999, 10_000)]
    assert found == [[image], []]


async def test_a_doc_is_cut_only_over_its_limit(executor, monkeypatch):
    code = "text = doc(self.pictures)\nprint(len(text), 'cut short' in text)"
    size = int((await output_of(Studio().work, code)).split()[0])
    for limit, cut in ((size, "False"), (size - 1, "True")):
        monkeypatch.setattr(host, "MAX_DOC_CHARS", limit)
        assert (await output_of(Studio().work, code)).split()[1] == cut


def test_the_text_that_a_summary_is_written_from():
    def record(*sizes):
        events = [Feedback("x" * size) for size in sizes]
        transcript = SimpleNamespace(events=events, span=lambda *_: slice(None))
        return Plan(kept=0).request(transcript, 10**9, 0).messages[1].content

    label = len(record(1)) - 1
    assert ["left out" in record(size - label) for size in (40_000, 40_001)] == [False, True]
    under, over = (record(*[size - label] * 10) for size in (39_998, 39_999))
    assert "left out" not in under and "left out" in over and len(over) < 400_100


async def test_the_overflows_of_one_turn(monkeypatch):
    monkeypatch.setattr(requests, "MAX_OVERFLOWS", 2)

    def overflowing(times):
        def respond(request):
            if llm.call_count <= times:
                raise ContextOverflow("too long")
            return text("Xs")

        llm = FakeLLMClient(respond=respond)
        return Studio(llm, context={"notes": "n" * 19_000}).title("x")

    assert await overflowing(2) == "Xs"
    with pytest.raises(ContextOverflow, match="does not fit"):
        await overflowing(3)
