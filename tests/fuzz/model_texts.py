"""A model's text, searched for code, tool calls and JSON.

Only `ValueError` is raised, and nothing is warned of. Any JSON value that is written in a fence, after
thinking, or as a tagged call is found again, and the history can always hold a call that was found.
"""

import json
import warnings
from contextlib import suppress

from ferrule.agents.replies import code_written_in
from ferrule.models import wire
from ferrule.models.reading import arguments_of, json_in, tool_calls_in

MODULES = ["ferrule.models.reading", "ferrule.agents.replies"]
NAMES = ("execute_python", "return_result")
FENCE = "`" * 3


def check(data):
    text = data.decode(errors="replace")
    with warnings.catch_warnings(record=True, action="always") as warned:
        code = code_written_in(text)
    assert not warned and isinstance(code, str | None)
    calls = tool_calls_in(text, NAMES)
    assert len({call.id for call in calls}) == len(calls)
    for call in calls:
        wire.encode(wire.sendable_arguments(call))
    found_again(text)
    with suppress(ValueError):
        value = json_in(text)
        json.dumps(value, allow_nan=False)
        if text.count("[") + text.count("{") < 100:
            found_again(value)


def found_again(value):
    written = json.dumps({"result": value})
    try:
        assert json_in(f"Here:\n{FENCE}json\n{written}\n{FENCE}\nDone.") == {"result": value}
        assert json_in(f"<think>[1]</think>{written}") == {"result": value}
        tagged = f'<tool_call>{{"name": "return_result", "arguments": {written}}}</tool_call>'
        assert [arguments_of(call) for call in tool_calls_in(tagged, NAMES)] == [{"result": value}]
    except ValueError as error:
        raise AssertionError(error) from error


SEEDS = [
    text.encode()
    for text in (
        f"Let me look.\n{FENCE}python\nprint('''\n{FENCE}''')\n{FENCE}",
        f"{FENCE}\nx = re.compile('a')\n{FENCE}",
        '<think>no</think><tool_call>{"name": "execute_python", "arguments": {"code": "1"}}</tool_call>',
        '{"tool_calls": [{"function": {"name": "return_result", "arguments": "{\\"result\\": 1e3}"}}]}',
        'Sure [see below]! {"refund": true, "items": [1, {"a": null}]} Anything else?',
        'execute_python(code="print(1)")',
        "x = 1\nreturn_result(x)",
    )
]
