import asyncio
import json
import uuid

import httpx
import pytest

from ferrule import AgentBuilder
from ferrule.bindings.a2a import documents, endpoint, handler
from ferrule.bindings.messages import SkillResult
from tests.support.hosting import hosting

agent = AgentBuilder("echo")


@agent.skill("Echo")
async def echo(ctx, input_text):
    if input_text.startswith("ask"):
        return SkillResult("And?", status="WAITING_USER")
    if input_text == "linger":
        await asyncio.sleep(60)
    return json.loads(input_text)


@pytest.fixture
async def http(runtime):
    app = agent.asgi_endpoint()
    client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://agent")
    async with app.router.lifespan_context(app), client:
        yield client


async def ask(http, method, **params):
    reply = await http.post("/", json={"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
    return reply.json()


def message(part, **fields):
    return {"messageId": str(uuid.uuid4()), "role": "ROLE_USER", "parts": [part], **fields}


async def send(http, part, **fields):
    reply = await ask(http, "SendMessage", message=message(part, **fields))
    return reply.get("error") or reply["result"]["task"]


@pytest.mark.parametrize("wrap", ["[{}]", '{{"a": {}}}'])
async def test_data_that_is_too_deep_is_refused_and_leaves_the_tasks_readable(http, wrap):
    def nested(depth):
        return wrap.format(nested(depth - 1)) if depth else "1"

    fits = json.loads(nested(documents.MAX_DEPTH))
    assert (await send(http, {"data": fits}))["artifacts"][0]["parts"] == [{"data": fits}]
    refusal = await send(http, {"data": [fits]})
    assert refusal["code"] == -32602 and "30 levels" in refusal["message"]
    for depth in (documents.MAX_DEPTH + 1, 49):
        assert "30 levels" in str((await send(http, {"text": nested(depth)}))["status"])
    assert (await ask(http, "ListTasks"))["result"]["totalSize"] == 3


async def test_a_number_that_a_double_would_round_is_sent_as_text(http):
    task = await send(http, {"text": str([2**53, 2**53 + 1])})
    assert task["artifacts"][0]["parts"] == [{"data": [2**53, str(2**53 + 1)]}]


@pytest.mark.parametrize(("name", "value"), [("MAX_MESSAGES", 4), ("MAX_TASK_BYTES", 25_000)])
async def test_a_full_task_takes_no_more_and_loses_nothing(http, monkeypatch, name, value):
    monkeypatch.setattr(handler, name, value)
    long = {"text": "ask".ljust(10_000)}
    id = (await send(http, long))["id"]
    await send(http, long, taskId=id)
    assert "start another" in (await send(http, long, taskId=id))["message"]
    assert len((await ask(http, "GetTask", id=id))["result"]["history"]) == 4


async def test_messages_that_arrive_together_do_not_pass_the_limit_of_tasks_at_work(http, monkeypatch):
    monkeypatch.setattr(handler, "MAX_AT_WORK", 2)
    at_once = {"configuration": {"returnImmediately": True}}
    sending = (ask(http, "SendMessage", message=message({"text": "linger"}), **at_once) for _ in range(6))
    assert sum("result" in reply for reply in await asyncio.gather(*sending)) == 2


async def test_ids_and_requests_at_their_limits_and_over(http):
    assert "artifacts" in await send(http, {"text": "1"}, contextId="c" * handler.MAX_ID_LENGTH)
    assert (await send(http, {"text": "1"}, contextId="c" * (handler.MAX_ID_LENGTH + 1)))["code"] == -32602
    assert (await ask(http, "ListTasks", contextId="a\0"))["error"]["code"] == -32602
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "ListTasks"})
    for more, status in ((0, 200), (1, 413)):
        assert (
            await http.post("/", content=body.ljust(endpoint.MAX_BODY_BYTES + more))
        ).status_code == status


@pytest.mark.slow
async def test_a_stream_keeps_to_the_history_length_that_was_asked_for(runtime):
    params = {"message": message({"text": "1"}), "configuration": {"historyLength": 0}}
    async with hosting(agent.asgi_endpoint()) as url, httpx.AsyncClient(timeout=30) as client:
        body = {"jsonrpc": "2.0", "id": 1, "method": "SendStreamingMessage", "params": params}
        events = (await client.post(url, json=body)).text
    assert "TASK_STATE_COMPLETED" in events and "history" not in events
