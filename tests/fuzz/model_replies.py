"""What a model's server sends, whole or as a stream, in both formats. Each line is one JSON document.

It gives a `Failure` that can be explained, or a reply whose fields have their types, which the journal can
hold and the next request can carry.
"""

import json
from dataclasses import astuple

from ferrule import CompletionClient, FerruleError
from ferrule.models.connections import _parsed
from ferrule.models.failures import Failure
from ferrule.models.streams import TextRelay
from tests.support.conversations import answered, ask

MODULES = [
    f"ferrule.models.{name}" for name in ("anthropic_messages", "chat_completions", "streams", "failures")
]
CLIENTS = [
    CompletionClient(f"{provider}/m", "http://127.0.0.1:1", "") for provider in ("openai", "anthropic")
]


class Recorded:
    """Stands in for a connection, so nothing is sent."""

    def __init__(self, lines):
        self._lines = lines

    async def post(self, body):
        for line in self._lines:
            yield len(self._lines) > 1, _parsed(bytearray(line))


def check(data):
    for client in CLIENTS:
        request = ask()
        try:
            client._attempt(Recorded(data.split(b"\n")), b"", request, TextRelay(len)).send(None)
        except Failure as failure:
            assert isinstance(failure.explained(client._endpoint, request, 1), FerruleError)
        except StopIteration as finished:
            usable(client, finished.value)


def usable(client, reply):
    texts = [reply.content, reply.reasoning, *(part for call in reply.tool_calls for part in astuple(call))]
    assert all(type(text) is str for text in texts)
    assert reply.finish_reason in ("stop", "tool_calls", "length", "refusal")
    assert all(type(count) is int and 0 <= count < 2**63 for count in astuple(reply.usage))
    assert len({call.id for call in reply.tool_calls} - {""}) == len(reply.tool_calls)
    assert json.loads(client._format.write(ask(*answered(reply)), frozenset()))["messages"]


def _lines(*documents):
    return "\n".join(map(json.dumps, documents)).encode()


_CALL = {"id": "a", "function": {"name": "execute_python", "arguments": '{"code": "1"}'}}
_SAID = {"content": "Hi", "reasoning_details": [{"type": "t", "text": "hm"}], "tool_calls": [_CALL]}
_BLOCKS = [
    {"type": "thinking", "thinking": "hm", "signature": "s"},
    {"type": "text", "text": "Hi"},
    {"type": "tool_use", "id": "a", "name": "execute_python", "input": {"code": "1"}},
]
_USAGE = {"prompt_tokens": 5, "total_tokens": 9, "input_tokens": 5, "output_tokens": 4}
SEEDS = [
    _lines({"choices": [{"message": _SAID, "finish_reason": "tool_calls"}], "usage": _USAGE}),
    _lines({"choices": [{"delta": _SAID}]}, {"choices": [{"delta": _SAID, "finish_reason": "length"}]}),
    _lines({"content": _BLOCKS, "stop_reason": "tool_use", "usage": _USAGE}),
    _lines({"content": [], "stop_reason": "refusal", "stop_details": {"explanation": "no"}}),
    _lines(
        {"type": "message_start", "message": {"usage": _USAGE}},
        *(
            {"type": "content_block_start", "index": at, "content_block": each}
            for at, each in enumerate(_BLOCKS)
        ),
        {"type": "content_block_delta", "index": 2, "delta": {"partial_json": '{"code": "2"}'}},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": _USAGE},
    ),
    _lines({"error": {"type": "overloaded_error", "code": 529, "metadata": {"raw": "busy"}}}),
]
