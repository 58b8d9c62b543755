"""Whole agents over the providers' own wire formats, with a scripted model behind a real server."""

import json

import pytest
from pydantic import BaseModel

import ferrule
from ferrule import Agent, PredictStrategy, strategy
from tests.support.model_server import Error, ModelServer, Reply

pytestmark = [
    pytest.mark.usefixtures("executor"),
    pytest.mark.parametrize("provider", ["openai", "anthropic"]),
]


class Verdict(BaseModel):
    fair: bool


class Judge(Agent):
    """Judges prices."""

    asked: list[str] = []

    def price(self, item: str) -> int:
        self.asked.append(item)
        return 7

    async def total(self, item: str) -> int: ...

    @strategy(PredictStrategy())
    async def verdict(self, price: int) -> Verdict: ...


def uncached(value):
    """Cache marks move on with the conversation, and are no part of what is cached."""
    if isinstance(value, dict):
        return {key: uncached(item) for key, item in value.items() if key != "cache_control"}
    return [uncached(item) for item in value] if isinstance(value, list) else value


async def test_sloppy_replies_and_mixed_strategies_leave_a_history_that_providers_accept(provider):
    two = [("return_result", {"result": 14}), ("execute_python", {"code": "self.price('never')"})]
    steps = [
        Reply("Let me see.", calls=[("price", {"item": "tea"})], reasoning="Hm."),
        Reply(calls=[("execute_python", '{"code": "self.pr')], finish="length"),
        Reply(""),
        Reply("```python\nprint(self.price(item))\n```"),
        Reply(calls=two),
        Reply('{"fair": true}'),
        "return 1",
    ]
    with ModelServer(steps) as server:
        judge = Judge(llm := server.client(provider))
        assert await judge.total("tea") == 14
        assert await judge.verdict(14) == Verdict(fair=True)
        assert await judge.total("jam") == 1
        await llm.aclose()
    assert judge.asked == ["tea"]
    assert server.requests[4].last_text.strip() == "7"


async def test_each_request_begins_with_the_one_before(provider):
    with ModelServer(["self.price(item)", "return 7", "self.price(item)", "return 7", "return 7"]) as server:
        judge = Judge(llm := server.client(provider))
        await judge.total("tea")
        await judge.total("jam")
        await Judge(llm).total("oil")
        await llm.aclose()
    *bodies, other = [uncached(request.json) for request in server.requests]
    assert (
        len(
            {
                json.dumps([body["tools"], body.get("system") or body["messages"][0]])
                for body in [*bodies, other]
            }
        )
        == 1
    )
    for before, after in zip(bodies, bodies[1:], strict=False):  # noqa: RUF007
        assert after["messages"][: len(before["messages"])] == before["messages"]


async def test_an_outage_interrupts_the_run_and_a_resume_pays_for_nothing_twice(provider, runtime):
    with ModelServer(["p = self.price(item)", Error(401), "return p"]) as server:
        judge = Judge(llm := server.client(provider))
        with pytest.raises(ferrule.ModelUnavailable):
            await ferrule.run(judge.total, "tea", run_id="r")
        assert [run.status for run in await runtime.runs()] == ["interrupted"]
        assert await ferrule.run(judge.total, "tea", run_id="r") == 7
        await llm.aclose()
    assert judge.asked == ["tea"]
    assert server.requests[2].json == server.requests[1].json


async def test_a_refusal_is_an_error(provider):
    with ModelServer([Reply("No.", finish="refusal")]) as server:
        with pytest.raises(ferrule.ModelRefused):
            await Judge(llm := server.client(provider)).total("tea")
        await llm.aclose()
