import asyncio
import json
import math
import subprocess
import sys
from contextlib import closing

import pytest

import ferrule
from ferrule import Conflict, InvalidCall
from tests.support.commands import Commands
from tests.support.waiting import pending, until


@pytest.mark.parametrize("over", ["stdio", "http", "sse"])
async def test_a_question_waits_in_the_inbox_until_it_is_answered(mocks, runtime, over):
    server = await mocks.connect(over=over)
    call = asyncio.create_task(server.interview())
    (question,) = await pending(runtime)
    assert (question.kind, question.tool, question.arguments["message"]) == (
        "question",
        "mock.interview",
        "Who?",
    )
    assert [each.scope.deadline for each in server._connection._link.exchanges] == [math.inf]
    for wrong in ({}, {"name": 5}, {"name": "Ada", "agee": 3}):
        with pytest.raises(InvalidCall, match="the answer"):
            await ferrule.answer(question.id, wrong)
    with pytest.raises(Conflict, match="is a question"):
        await ferrule.approve(question.id)
    await ferrule.answer(question.id, {"name": "Ada"})
    assert await call == {"action": "accept", "content": {"name": "Ada", "age": 30}}


async def test_a_question_can_be_declined_or_left_to_expire(mocks, runtime):
    server = await mocks.connect()
    call = asyncio.create_task(server.interview())
    await ferrule.reject((await pending(runtime))[0].id)
    assert await call == {"action": "decline"}
    runtime.gate.approval_expires_s = 0.05
    assert await server.interview() == {"action": "cancel"}


async def test_a_question_is_answered_from_the_command_line(mocks, runtime, tmp_path):
    call = asyncio.create_task((await mocks.connect()).interview())
    (question,) = await pending(runtime)
    with closing(Commands(tmp_path)) as cli:
        assert f"answer {question.id} JSON" in cli("approvals").out
        cli("answer", question.id, '{"name": "Ada", "age": 36}')
    assert (await call)["content"] == {"name": "Ada", "age": 36}


async def test_a_question_is_withdrawn_with_its_call(mocks, runtime):
    call = asyncio.create_task((await mocks.connect()).interview())
    await pending(runtime)
    call.cancel()
    await asyncio.wait([call])
    questions = "SELECT status FROM approvals WHERE kind = 'question'"
    await until(lambda: runtime.journal.db.read(questions)[0][0] == "withdrawn")


ASKER = """
import asyncio, json, sys
from ferrule import MCPManager

asyncio.run(MCPManager.create_from_server("mock", sys.executable, json.loads(sys.argv[1])).interview())
"""


async def test_a_dead_processs_question_gives_way_to_an_unknown_outcome(mocks, runtime):
    with subprocess.Popen(
        [sys.executable, "-c", ASKER, json.dumps(mocks.args())], stderr=subprocess.PIPE
    ) as asker:
        assert any(b"To answer:" in line for line in asker.stderr)
        asker.kill()
    assert [each.kind for each in await runtime.approvals()] == ["unknown"]
