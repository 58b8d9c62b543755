import json
from dataclasses import replace

import pytest

from ferrule.core.errors import GenerationError
from ferrule.core.media import Audio, File, Image, Video
from ferrule.models.contract import ChatMessage, ModelRequest, ToolCall, Usage
from tests.support.conversations import PNG, SYSTEM, TASK, answered, ask
from tests.support.model_server import SIGNATURE, Error, Raw, Reply

CODE = ("execute_python", {"code": "1"})
THINKS = Reply("Looking.", [CODE], reasoning="First the order, «then» the refund.")
CALLED = ChatMessage("assistant", "", [ToolCall("c1", "execute_python", "{}")])


def blocks_of(request):
    return request.json["system"] + [block for turn in request.messages for block in turn["content"]]


def cached_prefixes(request):
    blocks = blocks_of(request)
    bare = [{key: value for key, value in block.items() if key != "cache_control"} for block in blocks]
    return [bare[: index + 1] for index, block in enumerate(blocks) if "cache_control" in block]


async def send(server, request, **options):
    await server.client("anthropic", **options).complete(request)
    return server.requests[-1]


@pytest.mark.parametrize("on_text", [None, len])
async def test_requests_and_scripted_replies_fit_the_sdks_own_types(serve, on_text):
    from anthropic import _constants, types

    server = serve([THINKS, THINKS], official=True)
    reply = await server.client("anthropic").complete(ask(on_text=on_text))
    types.Message.model_validate(reply.raw_response)
    media = [Image.from_bytes(PNG, media_type="image/png"), File.from_url("https://example.com/a.pdf")]
    later = [*answered(reply), ChatMessage("user", "See.", media=media)]
    schema = {"type": "object", "properties": {"n": {"type": "integer", "minimum": 0}}}
    request = await send(server, ask(*later, output_schema=schema, temperature=0, on_text=on_text))

    assert (
        request.json.keys() <= types.message_create_params.MessageCreateParamsStreaming.__annotations__.keys()
    )
    shapes = {
        "text": types.TextBlockParam,
        "thinking": types.ThinkingBlockParam,
        "tool_use": types.ToolUseBlockParam,
        "tool_result": types.ToolResultBlockParam,
        "image": types.ImageBlockParam,
        "document": types.DocumentBlockParam,
    }
    assert {block["type"] for block in blocks_of(request)} == shapes.keys()
    for block in blocks_of(request):
        assert block.keys() <= shapes[block["type"]].__annotations__.keys()
    assert request.json["tools"][0].keys() <= types.ToolParam.__annotations__.keys()
    assert (
        request.json["output_config"]["format"].keys() == types.JSONOutputFormatParam.__annotations__.keys()
    )
    assert request.headers["anthropic-version"] == _constants.ANTHROPIC_API_VERSION


async def test_each_turn_marks_the_prefix_that_the_last_one_cached(serve):
    server = serve(lambda request: Reply(calls=[CODE] * 15))
    client, history = server.client("anthropic"), []
    for turn in range(4):
        status = ChatMessage("user", f"The time is {turn}", transient=True)
        history += answered(await client.complete(ask(*history, status)))
    for earlier, later in zip(server.requests, server.requests[1:], strict=False):
        assert cached_prefixes(earlier)[-1] in cached_prefixes(later)
        assert [len(prefix) for prefix in cached_prefixes(later)][::2] == [1, len(blocks_of(later)) - 1]
        assert later.body.count(b"cache_control") == 3


async def test_a_lone_question_pays_to_cache_only_the_system_prompt(serve):
    request = await send(serve([Reply("ok")]), ask(tools=()))
    assert cached_prefixes(request) == [[{"type": "text", "text": SYSTEM.content}]]


async def test_a_server_that_rejects_cache_marks_gets_none(serve):
    request = await send(serve([Error(400, "cache_control: Extra inputs are not permitted"), "1"]), ask())
    assert cached_prefixes(request) == []


async def test_input_tokens_include_those_read_from_the_cache_and_written_to_it(serve):
    usage = {"input_tokens": 5, "cache_read_input_tokens": 70, "cache_creation_input_tokens": 25}
    server = serve([Raw({"content": [], "stop_reason": "end_turn", "usage": {**usage, "output_tokens": 3}})])
    assert (await server.client("anthropic").complete(ask())).usage == Usage(100, 3, 70, 25)


@pytest.mark.parametrize("on_text", [None, len])
async def test_thinking_goes_back_intact_even_after_a_trip_through_json(serve, on_text):
    server = serve([THINKS, "pass"])
    reply = await server.client("anthropic").complete(ask(on_text=on_text))
    recorded = replace(reply, assistant_message=json.loads(json.dumps(reply.assistant_message)))
    assert (await send(server, ask(*answered(recorded)))).messages[1]["content"] == [
        {"type": "thinking", "thinking": THINKS.reasoning, "signature": SIGNATURE},
        {"type": "text", "text": "Looking."},
        {"type": "tool_use", "id": "call_0_0", "name": "execute_python", "input": {"code": "1"}},
    ]


async def test_interleaved_and_redacted_thinking_keep_their_places(serve):
    content = [
        {"type": "redacted_thinking", "data": "opaque"},
        {"type": "tool_use", "id": "a", "name": "execute_python", "input": {}},
        {"type": "thinking", "thinking": "", "signature": "sig"},
        {"type": "tool_use", "id": "b", "name": "execute_python", "input": {}},
    ]
    server = serve([Raw({"content": content, "stop_reason": "tool_use"}), "pass"])
    reply = await server.client("anthropic").complete(ask())
    request = await send(server, ask(*answered(reply)))
    assert request.messages[1]["content"] == content
    assert [block["tool_use_id"] for block in request.messages[2]["content"]] == ["a", "b"]


async def test_stale_thinking_is_rejected_once_and_later_thinking_still_goes_back(serve):
    stale = Error(400, "Invalid `signature` in `thinking` block. It is bound to a different conversation.")
    server = serve([replace(THINKS, reasoning="stale"), stale, replace(THINKS, reasoning="fresh"), "pass"])
    client, history = server.client("anthropic"), []
    for _ in range(3):
        history += answered(await client.complete(ask(*history)))
    thoughts = [[b["thinking"] for b in blocks_of(r) if b["type"] == "thinking"] for r in server.requests]
    assert thoughts == [[], ["stale"], [], ["fresh"]]


async def test_a_reply_that_failed_its_schema_runs_no_call_and_is_still_paid_for(serve):
    content = [{"type": "tool_use", "id": "a", "name": "execute_python", "input": {"code": "1"}}]
    document = {"content": content, "stop_reason": "schema_enforcement_failed", "usage": {"output_tokens": 9}}
    reply = await serve([Raw(document)]).client("anthropic").complete(ask())
    assert (reply.tool_calls, reply.content, reply.usage.output_tokens) == ((), "", 9)


async def test_a_refusal_with_no_text_gives_its_explanation(serve):
    document = {"content": [], "stop_reason": "refusal", "stop_details": {"explanation": "Not allowed."}}
    reply = await serve([Raw(document)]).client("anthropic").complete(ask())
    assert (reply.finish_reason, reply.content) == ("refusal", "Not allowed.")


async def test_no_blank_block_or_empty_turn_is_sent(serve):
    blank = ChatMessage("assistant", " \n")
    messages = [TASK, blank, TASK, CALLED, ChatMessage("tool", "", tool_call_id="c1", is_error=True)]
    request = await send(serve(["pass"]), ModelRequest(messages=messages))
    assert "system" not in request.json
    assert [len(turn["content"]) for turn in request.messages] == [2, 1, 1]
    result = request.messages[2]["content"][0]
    assert (result["content"], result["is_error"]) == ([{"type": "text", "text": "(no output)"}], True)


async def test_ids_and_names_from_other_models_are_made_acceptable(serve):
    said = ChatMessage("assistant", "", [ToolCall("functions.run:0", "self.refund", "{}")])
    request = await send(
        serve(["pass"]), ask(said, ChatMessage("tool", "ok", tool_call_id="functions.run:0"))
    )
    use, result = blocks_of(request)[-2:]
    assert use["id"] == result["tool_use_id"] and use["id"].isidentifier() and use["name"].isidentifier()


async def test_a_thinking_budget_gets_room_and_a_long_reply_is_streamed(serve):
    request = await send(serve(["pass"]), ask(), thinking={"type": "enabled", "budget_tokens": 20_000})
    assert (request.json["max_tokens"], request.json["stream"]) == (36_384, True)


async def test_media_goes_as_blocks_even_in_a_failed_result(serve):
    image = Image.from_bytes(PNG, media_type="image/png")
    media = [
        image,
        File.from_url("https://example.com/a.pdf"),
        File.from_bytes(b"a,b", media_type="text/csv"),
    ]
    failed = ChatMessage("tool", "", tool_call_id="c1", is_error=True, media=media)
    result = blocks_of(await send(serve(["pass"]), ask(CALLED, failed)))[-1]
    assert result["content"] == [
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": image.as_base64()}},
        {"type": "document", "source": {"type": "url", "url": "https://example.com/a.pdf"}},
        {"type": "text", "text": "<File text/csv, 3 bytes>\na,b"},
    ]
    assert "is_error" not in result


@pytest.mark.parametrize(
    "media",
    [
        Audio.from_bytes(b"x", media_type="audio/wav"),
        Video.from_url("https://example.com/a.mp4"),
        Image.from_bytes(b"x", media_type="image/bmp"),
        File.from_bytes(b"x", media_type="application/zip"),
    ],
)
async def test_media_that_the_api_cannot_take_is_refused_before_sending(serve, media):
    server = serve()
    with pytest.raises(GenerationError, match=f"cannot take <.*{media.media_type}.*It takes PNG"):
        await send(server, ask(ChatMessage("user", media=[media])))
    assert not server.requests


async def test_a_paused_turn_is_not_taken_for_an_answer(serve):
    searching = {"type": "mcp_tool_use", "id": "a", "name": "search", "server_name": "docs", "input": {}}
    document = {"content": [{"type": "text", "text": "Let me look."}, searching], "stop_reason": "pause_turn"}
    reply = await serve([Raw(document)]).client("anthropic").complete(ask())
    assert (reply.finish_reason, reply.tool_calls) == ("length", ())
