import asyncio

import pytest

from ferrule.core.errors import ConfigError, GenerationError
from ferrule.models.contract import ChatMessage, LLMResponse, ToolCall
from ferrule.models.fake import FakeLLMClient
from ferrule.models.reading import arguments_of
from tests.support.conversations import TASK, answered, ask


async def test_strings_are_code_given_in_order_with_distinct_ids():
    llm, history = FakeLLMClient.with_code_responses(["x = 1", "return_result(x)"]), []
    for _ in range(2):
        history += answered(await llm.complete(ask(*history)))
    calls = [call for message in history for call in message.tool_calls]
    assert [(call.name, arguments_of(call)) for call in calls] == [
        ("execute_python", {"code": "x = 1"}),
        ("execute_python", {"code": "return_result(x)"}),
    ]
    assert calls[0].id != calls[1].id
    assert llm.call_count == 2
    assert llm.last_messages[1] == {"role": "user", "content": TASK.content}
    assert llm.last_messages[2]["tool_calls"][0]["id"] == llm.last_messages[3]["tool_call_id"]


async def test_a_simple_message_is_streamed_and_returned():
    pieces = []
    reply = await FakeLLMClient.simple_message("Done.").complete(ask(on_text=pieces.append))
    assert (reply.content, pieces, reply.tool_calls) == ("Done.", ["Done."], ())


async def test_one_tool_call_can_be_scripted():
    [call] = (await FakeLLMClient.with_tool_call("return_result", {"result": 3}).complete(ask())).tool_calls
    assert (call.name, arguments_of(call)) == ("return_result", {"result": 3})


async def test_a_ported_script_may_give_its_fields_by_position_and_as_none():
    call = ToolCall("mine", "return_result", "{}")
    llm = FakeLLMClient(scripted_responses=[LLMResponse(None, None, [call], "tool_calls", {})])
    reply = await llm.complete(ask())
    assert (reply.content, list(reply.tool_calls)) == ("", [call])


async def test_a_function_answers_concurrent_requests_each_by_its_content():
    async def respond(request):
        await asyncio.sleep(0)
        return LLMResponse(content=request.messages[-1].content)

    llm = FakeLLMClient(respond=respond)
    replies = await asyncio.gather(*(llm.complete(ask(ChatMessage("user", text))) for text in "abc"))
    assert [reply.content for reply in replies] == ["a", "b", "c"]


async def test_the_last_request_is_kept_as_it_was_sent():
    llm, request = FakeLLMClient(["1"]), ask()
    await llm.complete(request)
    request.messages.append(TASK)
    assert len(llm.last_messages) == 2


async def test_a_script_that_runs_out_says_what_the_model_was_last_told():
    told = [ChatMessage("user", "NameError: x"), ChatMessage("user", "status", transient=True)]
    with pytest.raises(GenerationError, match=r"reply 1, but its script has 0.*last told: NameError: x$"):
        await FakeLLMClient().complete(ask(*told))


async def test_a_wrong_script_is_named():
    with pytest.raises(ConfigError, match="got one string"):
        FakeLLMClient("return_result(1)")
    with pytest.raises(ConfigError, match="not both"):
        FakeLLMClient([], respond=str)
    with pytest.raises(GenerationError, match="got dict"):
        await FakeLLMClient([{"content": "hi"}]).complete(ask())
