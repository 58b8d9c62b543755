import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ferrule.models.client import RetryConfig
from ferrule.models.streams import TextRelay
from tests.support.conversations import answered, ask
from tests.support.model_server import Raw, Reply

TEXT = "The refund of $20 is on its way ☕"


def stream(*deltas, finish="stop"):
    chunks = [{"choices": [{"delta": delta}]} for delta in deltas]
    return Raw([*chunks, {"choices": [{"delta": {}, "finish_reason": finish}]}, "[DONE]"])


async def test_text_is_passed_on_piece_by_piece_without_the_reasoning(serve, provider):
    pieces = []
    await serve([Reply(TEXT, reasoning="Hmm.")]).client(provider).complete(ask(on_text=pieces.append))
    assert "".join(pieces) == TEXT and len(pieces) == 5


async def test_a_server_may_ignore_the_request_to_stream(serve, provider):
    pieces, server = [], serve([Reply(TEXT)], streams=False)
    reply = await server.client(provider).complete(ask(on_text=pieces.append))
    assert server.requests[0].json["stream"]
    assert (pieces, reply.content, reply.usage.output_tokens) == ([TEXT], TEXT, 20)


async def test_a_server_may_stream_unasked(serve):
    assert (
        await serve([stream({"content": "a"}, {"content": "b"})]).client().complete(ask())
    ).content == "ab"


@pytest.mark.parametrize("events", range(8))
async def test_a_stream_that_breaks_is_retried_and_no_text_is_shown_twice(serve, provider, events):
    calls = [("execute_python", {"code": "self.refund(20)"})]
    pieces, server = [], serve([Reply(TEXT, calls, break_after=events), Reply(TEXT, calls)])
    reply = await server.client(provider).complete(ask(on_text=pieces.append))
    assert ("".join(pieces), reply.content, len(reply.tool_calls)) == (TEXT, TEXT, 1)
    assert len(server.requests) == 2


async def test_a_stream_that_ends_cleanly_but_early_is_not_taken_for_a_reply(serve):
    server = serve([Raw([{"choices": [{"delta": {"content": "Refund 2"}}]}]), Reply("Sent 20")])
    pieces = []
    assert (await server.client().complete(ask(on_text=pieces.append))).content == "Sent 20"
    assert "".join(pieces) == "Refund 2\nSent 20"


async def test_the_listeners_own_error_is_not_blamed_on_the_server(serve, provider):
    def closed_pipe(text):
        raise BrokenPipeError

    server = serve([Reply(TEXT)])
    with pytest.raises(BrokenPipeError):
        await server.client(provider, retry_config=RetryConfig()).complete(ask(on_text=closed_pipe))
    assert len(server.requests) == 1


async def test_parallel_calls_that_share_an_index_and_have_no_ids_stay_apart(serve):
    whole = [{"index": 0, "function": {"name": "execute_python", "arguments": {"code": n}}} for n in "12"]
    server = serve([stream(*({"tool_calls": [call]} for call in whole))])
    reply = await server.client().complete(ask(on_text=len))
    assert [json.loads(call.arguments) for call in reply.tool_calls] == [{"code": "1"}, {"code": "2"}]
    assert len({call.id for call in reply.tool_calls} - {""}) == 2
    assert reply.finish_reason == "tool_calls"


async def test_fragments_of_signed_reasoning_go_back_as_one_block(serve):
    block = {"type": "reasoning.text", "index": 0}
    pieces = [{**block, "text": "Look "}, {**block, "text": "first."}, {**block, "signature": "sig"}]
    server = serve([stream(*({"reasoning_details": [piece]} for piece in pieces), {"content": "ok"}), "pass"])
    client = server.client()
    await client.complete(ask(*answered(await client.complete(ask(on_text=len)))))
    sent = server.requests[1].messages[-1]["reasoning_details"]
    assert sent == [{**block, "text": "Look first.", "signature": "sig"}]


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.lists(st.text("ab", max_size=3), max_size=5), min_size=1, max_size=4))
def test_the_last_attempt_is_always_shown_whole_on_the_last_line(attempts):
    shown = []
    relay = TextRelay(shown.append)
    for pieces in attempts:
        relay.restart()
        for piece in pieces:
            relay.send(piece)
    assert "".join(shown).rpartition("\n")[2].startswith("".join(attempts[-1]))
