import json
import sys
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ferrule.models.contract import ToolCall
from ferrule.models.reading import arguments_of, code_in, json_in, tool_calls_in
from tests.support.conversations import answered, ask
from tests.support.model_server import Raw, Reply

NAMES = ("execute_python", "return_result")
CALL = '{"name": "return_result", "arguments": {"result": 1}}'


async def test_fenced_python_in_place_of_a_tool_call_is_found(serve, provider):
    server = serve([Reply("I will look.\n```python\nprint(self.order('A-1001'))\n```")])
    reply = await server.client(provider).complete(ask(on_text=len))
    assert (reply.tool_calls, code_in(reply.content)) == ((), "print(self.order('A-1001'))")


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("```python\nx = 1\n```", "x = 1"),
        ("Sure: ```Py\r\nx = 1\r\n```\r\nDone.", "x = 1"),
        ("```python\nx = 1```", "x = 1"),
        ("```python\nx = 1", "x = 1"),
        ("```python x = 1```", "x = 1"),
        ("1. Run:\n   ```python\n   if x:\n       f()\n   ```", "if x:\n    f()"),
        ("```python\nx = 1\n```\nThen\n```python\nf(x)\n```", "x = 1\n\nf(x)"),
        ("```python\nf()\n```\nOutput:\n```\nOrder(total=20)\n```", "f()"),
        ("```\nf()\n```", "f()"),
        ('```python\nx = """\n```\n"""\n```', 'x = """\n```\n"""'),
        ("<think>```python\ndraft()\n```</think>```python\nf()\n```", "f()"),
        ("```python\ndraft()\n```\n</think>\n```python\nf()\n```", "f()"),
        ("<think>```python\ndraft()\n```", None),
        ('```\n{"refund": 1}\n```', None),
        ("```bash\nls\n```", None),
        ("```python\n```", None),
        ("Call `self.refund(20)`.", None),
    ],
)
def test_code_is_found_however_it_is_fenced(text, code):
    assert code_in(text) == code


@pytest.mark.parametrize(
    "text",
    [
        CALL,
        f"<tool_call>\n{CALL}\n</tool_call>",
        f"<tool_call>[{CALL}]",
        f"Now [finally] I call:\n```json\n{CALL}\n```",
        f'{{"tool_calls": [{{"type": "function", "function": {CALL}}}]}}',
        '{"name": "return_result", "parameters": "{\\"result\\": 1}"}',
        '{"tool": "return_result", "result": 1}',
    ],
)
def test_a_call_that_is_written_out_as_text_is_found(text):
    [call] = tool_calls_in(text, NAMES)
    assert (call.name, arguments_of(call)) == ("return_result", {"result": 1})
    assert tool_calls_in(text, NAMES) == [call]


@pytest.mark.parametrize("text", ['{"name": "Ada", "age": 3}', CALL[:-1], f"[{CALL}, {{", f"<think>{CALL}"])
def test_data_drafts_and_cut_off_calls_are_not_calls(text):
    assert tool_calls_in(text, NAMES) == []


@pytest.mark.parametrize(
    "text",
    [
        '\ufeff{"a": [1]}',
        'Here it is:\n```json\n{"a": [1]}\n```\nAnything else?',
        'As [1] says, {so} it is {"a": [1]}.',
        '<think>{"a": [0, 0, 0]}</think>{"a": [1]}',
    ],
)
def test_json_is_found_among_prose(text):
    assert json_in(text) == {"a": [1]}


@pytest.mark.parametrize(
    "text", ["", "No.", '{"a": [1], "b": ', '{"a": NaN}', "[" * 100_000, "{x" * 100_000], ids=len
)
def test_a_broken_value_is_an_error_and_never_a_piece_of_itself(text):
    with pytest.raises(ValueError, match="JSON"):
        json_in(text)


@pytest.mark.parametrize(
    ("written", "arguments"),
    [("", {}), ("null", {}), ('{"code": "a\nb"}', {"code": "a\nb"}), ('"{\\"code\\": 1}"', {"code": 1})],
)
def test_arguments_may_be_empty_raw_or_encoded_twice(written, arguments):
    assert arguments_of(ToolCall("1", "run", written)) == arguments


@pytest.mark.parametrize("written", ['{"code": "x', "[1]", "print(1)"])
def test_bad_arguments_get_a_reason(written):
    with pytest.raises(ValueError, match=r"the arguments of run .* JSON object"):
        arguments_of(ToolCall("1", "run", written))


PIECES = [
    "<tool_call>",
    *'{}[]":,\\\n 1',
    "```",
    "python",
    "'''",
    "<think>",
    "</think>",
    CALL,
    '"function"',
    "\x00",
]


@settings(derandomize=True, deadline=None, database=None, max_examples=200)
@given(st.lists(st.sampled_from(PIECES), max_size=20).map("".join))
def test_no_reply_breaks_a_reader(text):
    assert code_in(text) != ""
    assert all(
        call.id and (call.name in NAMES or "<tool_call>" in text) for call in tool_calls_in(text, NAMES)
    )
    with suppress(ValueError):
        value = json_in(text)
        assert json_in(json.dumps(value)) == value


def test_looking_for_code_warns_of_nothing(recwarn):
    assert code_in("```\nx = 1if y else 2\n```") == "x = 1if y else 2"
    assert not recwarn


def test_a_number_too_large_for_a_float_is_not_taken_for_infinity():
    with pytest.raises(ValueError, match="1e999 is not a JSON value"):
        json_in('{"total": 1e999}')


def test_a_call_at_the_edge_of_the_stack_is_still_a_call():
    for depth in range(sys.getrecursionlimit() - 100, sys.getrecursionlimit()):
        text = '<tool_call>{"name": "return_result", "arguments": ' + "[" * depth + "]" * depth + "}"
        assert [call.name for call in tool_calls_in(text, NAMES)] == ["return_result"]


async def test_a_reply_that_holds_nan_can_be_sent_back(serve):
    message = '{"content": "Hi", "reasoning_details": [{"score": NaN}]}'
    server = serve([Raw(f'{{"choices": [{{"message": {message}}}]}}'), Reply("ok")])
    llm = server.client()
    await llm.complete(ask(*answered(await llm.complete(ask()))))
    assert server.requests[1].messages[-1]["reasoning_details"] == [{"score": None}]
