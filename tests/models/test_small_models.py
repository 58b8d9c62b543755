"""Replies that SmolLM2-1.7B-Instruct gave to a refund task on llama.cpp, played by the scripted server."""

import pytest

from ferrule.models.reading import arguments_of, code_in, tool_calls_in
from tests.support.conversations import TOOLS, answered, ask
from tests.support.model_server import Reply

NAMES = [tool.name for tool in TOOLS]


@pytest.mark.parametrize(
    "text",
    [
        '<tool_call>{"name": "refund", "arguments": {"order_id": "A-1001", "amount": 200}}</tool_call>',
        '<tool_call>\n{"name": "refund", "arguments": {"order_id": "A-1001", "amount": 200}}\n</tool_call>\n'
        "<return_result>\nThe customer will be refunded. Thanks!\n</return_result>",
    ],
)
def test_a_method_called_as_a_tool_is_a_call_and_not_an_answer(text):
    [call] = tool_calls_in(text, NAMES)
    assert (call.name, arguments_of(call)) == ("refund", {"order_id": "A-1001", "amount": 200})


def test_a_runaway_number_is_a_malformed_call_and_not_an_amount():
    text = '<tool_call>{"name": "refund", "arguments": {"order_id": "A-1001", "amount": 1' + "0" * 57
    [call] = tool_calls_in(text, NAMES)
    with pytest.raises(ValueError, match="the arguments of refund are not a valid JSON object"):
        arguments_of(call)


async def test_calls_with_no_closing_tags_are_read_and_the_conversation_goes_on(serve):
    text = (
        '<tool_call>{"name": "execute_python", "arguments": {"code": "total = 0;"}}\n'
        '<tool_call>{"name": "execute_python", "arguments": {"code": "total += amount;"}}\n'
        '<tool_call>{"name": "execute_python", "arguments": {"code":'
    )
    server = serve([Reply(text, finish="length"), Reply("ok")])
    client = server.client(native_tools=False)
    reply = await client.complete(ask())
    *whole, cut_off = tool_calls_in(reply.content, NAMES)
    assert [arguments_of(call)["code"] for call in whole] == ["total = 0;", "total += amount;"]
    with pytest.raises(ValueError, match="not a valid JSON object"):
        arguments_of(cut_off)
    await client.complete(ask(*answered(reply)))
    assert all(
        "tools" not in request.json and "execute_python" in request.text for request in server.requests
    )


async def test_code_that_was_cut_off_can_still_parse_so_the_reply_says_it_was(serve, provider):
    text = "```python\nclass Order:\n    def __init__(self, total):\n        self.total = total\n "
    reply = await serve([Reply(text, finish="length")]).client(provider).complete(ask(on_text=len))
    assert code_in(reply.content).endswith("self.total = total")
    assert reply.finish_reason == "length"


def test_a_claim_to_have_refunded_holds_no_call():
    text = "You are welcome. I have refunded the total of Order A-1001 and delivered it."
    assert (code_in(text), tool_calls_in(text, NAMES)) == (None, [])
