import json

import pytest
from pydantic import BaseModel

from ferrule.core.errors import GenerationError
from ferrule.core.media import Audio, File, Image, Video
from ferrule.models.contract import ChatMessage, ModelRequest, ModelUnavailable, ToolCall, Usage
from ferrule.models.reading import tool_calls_in
from tests.support.conversations import PNG, SYSTEM, TASK, answered, ask
from tests.support.model_server import Error, Raw, Reply

CODE = ("execute_python", {"code": "1"})
IMAGE = Image.from_bytes(PNG, media_type="image/png")
WAV = Audio.from_bytes(b"wav", media_type="audio/wav")
PDF = File.from_bytes(b"%PDF-", media_type="application/pdf", name="bill.pdf")


def document(usage=None, **message):
    return Raw({"choices": [{"message": message, "finish_reason": "stop"}], "usage": usage})


async def send(server, request, **options):
    await server.client(**options).complete(request)
    return server.requests[-1]


async def test_requests_and_scripted_replies_fit_the_sdks_own_types(serve):
    from openai.types import chat

    server = serve([Reply("Looking.", [CODE]), "pass"], official=True)
    reply = await server.client().complete(ask())
    chat.ChatCompletion.model_validate(reply.raw_response)
    later = [*answered(reply), ChatMessage("user", "See.", media=[IMAGE, WAV, PDF])]
    request = await send(server, ask(*later, on_text=len, max_tokens=9, output_schema={"type": "object"}))

    known = chat.completion_create_params.CompletionCreateParamsStreaming.__annotations__
    assert request.json.keys() <= known.keys() - {"max_tokens"}
    assert request.json["max_completion_tokens"] == 9
    assert [message["role"] for message in request.messages] == [
        "system",
        "user",
        "assistant",
        "tool",
        "user",
    ]
    for message in request.messages:
        shape = getattr(chat, f"ChatCompletion{message['role'].title()}MessageParam")
        assert message.keys() <= shape.__annotations__.keys()
    assert request.messages[-1]["content"][1:] == [
        {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{IMAGE.as_base64()}"}},
        {"type": "input_audio", "input_audio": {"data": "d2F2", "format": "wav"}},
        {
            "type": "file",
            "file": {"filename": "bill.pdf", "file_data": "data:application/pdf;base64,JVBERi0="},
        },
    ]


async def test_each_request_begins_with_the_bytes_of_the_last(serve):
    server = serve(lambda request: Reply("Looking.", [CODE, CODE], reasoning="Hmm."))
    client, history = server.client(), []
    for _ in range(4):
        history += answered(await client.complete(ask(*history)))
    for earlier, later in zip(server.requests, server.requests[1:], strict=False):
        assert later.body.startswith(earlier.body.removesuffix(b"]}") + b",")


async def test_there_is_one_system_message_and_it_comes_first(serve):
    messages = [SYSTEM, ChatMessage("system", "Be brief."), TASK, ChatMessage("system", "Hurry.")]
    assert (await send(serve(["pass"]), ModelRequest(messages=messages))).messages == [
        {"role": "system", "content": f"{SYSTEM.content}\n\nBe brief."},
        {"role": "user", "content": TASK.content},
        {"role": "user", "content": "Hurry."},
    ]


async def test_reasoning_and_the_signatures_on_calls_go_back_intact(serve):
    signed = {"extra_content": {"google": {"thought_signature": "sig"}}}
    call = {
        "id": "a",
        "type": "function",
        "function": {"name": "execute_python", "arguments": "{}"},
        **signed,
    }
    message = {"content": None, "reasoning_content": "Hmm.", "tool_calls": [call]}
    server = serve([document(**message), "pass"])
    reply = await server.client().complete(ask())
    assert (await send(server, ask(*answered(reply)))).messages[2] == {"role": "assistant", **message}


@pytest.mark.parametrize(
    ("reported", "usage"),
    [
        ({"completion_tokens": 2, "total_tokens": 40}, Usage(10, 30)),
        ({"completion_tokens": 2, "prompt_cache_hit_tokens": 8}, Usage(10, 2, 8)),
        ({"prompt_tokens_details": {"cached_tokens": 1, "cache_write_tokens": 9}}, Usage(10, 0, 1, 9)),
        ({"completion_tokens": -1, "prompt_tokens_details": None}, Usage(10, 0)),
    ],
)
async def test_usage_is_read_in_each_servers_dialect(serve, reported, usage):
    server = serve([document({"prompt_tokens": 10, **reported}, content="ok")])
    assert (await server.client().complete(ask())).usage == usage


async def test_an_id_that_the_server_reuses_is_replaced(serve):
    call = {"id": "call_0", "function": {"name": "execute_python", "arguments": {"code": "1"}}}
    client, history = serve(lambda request: document(tool_calls=[call, call])).client(), []
    for _ in range(3):
        history += answered(await client.complete(ask(*history)))
    assert len({message.tool_call_id for message in history if message.role == "tool"}) == 6


@pytest.mark.parametrize(
    ("objection", "field"),
    [
        ("Unknown field: stream_options", "stream_options"),
        ("Cannot use tools with stream", "stream"),
        ("Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.", "max_tokens"),
        ("registry/gemma does not support tools", "tools"),
    ],
)
async def test_a_field_that_the_server_rejects_is_not_sent_again(serve, objection, field):
    server = serve(lambda request: Error(400, objection) if field in request.json else Reply("ok"))
    client = server.client()
    for _ in range(2):
        assert (await client.complete(ask(on_text=len, max_tokens=9))).content == "ok"
    assert [field in request.json for request in server.requests] == [True, False, False]


async def test_a_change_that_did_not_help_is_not_kept(serve):
    server = serve([Error(400, "does not support tools"), Error(400, "still bad"), "pass"])
    client = server.client()
    with pytest.raises(ModelUnavailable, match="still bad"):
        await client.complete(ask())
    await client.complete(ask())
    assert "tools" in server.requests[-1].json


async def test_a_template_that_knows_no_tools_gets_them_as_text_in_alternating_turns(serve):
    said = ChatMessage("assistant", "", [ToolCall(n, "execute_python", '{"code": "1"}') for n in "ab"])
    results = [ChatMessage("tool", f"out {n}", tool_call_id=n) for n in "ab"]
    server = serve([Error(500, "Conversation roles must alternate user/assistant/..."), Reply("ok")])
    request = await send(server, ask(said, *results, ChatMessage("user", "Status.", media=[IMAGE])))
    assert [message["role"] for message in request.messages] == ["system", "user", "assistant", "user"]
    assert '"name": "return_result"' in request.messages[0]["content"]
    assert len(tool_calls_in(request.messages[2]["content"], ["execute_python"])) == 2
    assert all(text in request.last_text for text in ("out a", "out b", "Status."))
    assert request.messages[3]["content"][-1]["type"] == "image_url"


class Line(BaseModel):
    amount: float


class Bill(BaseModel):
    lines: list[Line]


class Defaulted(BaseModel):
    note: str = ""


class Open(BaseModel):
    counts: dict[str, int]


@pytest.mark.parametrize(("shape", "closed_objects"), [(Bill, 2), (Defaulted, 0), (Open, 0)])
async def test_a_schema_is_strict_only_where_that_keeps_its_meaning(serve, shape, closed_objects):
    request = await send(serve(["pass"]), ask(tools=(), output_schema=shape.model_json_schema()))
    sent = request.json["response_format"]["json_schema"]
    assert sent["strict"] is bool(closed_objects)
    assert json.dumps(sent).count('"additionalProperties": false') == closed_objects


async def test_media_in_a_result_follows_the_last_result_of_its_turn(serve):
    said = ChatMessage("assistant", "", [ToolCall(n, "execute_python", "{}") for n in "ab"])
    results = [ChatMessage("tool", tool_call_id="a", media=[IMAGE]), ChatMessage("tool", tool_call_id="b")]
    request = await send(serve(["pass"]), ask(said, *results))
    assert [message["role"] for message in request.messages[3:]] == ["tool", "tool", "user"]
    assert request.messages[-1]["content"][1]["image_url"]["url"] == IMAGE.as_url()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
async def test_a_text_file_goes_as_text_however_it_was_saved(serve, encoding):
    file = File.from_bytes("café;€5".encode(encoding), media_type="text/csv", name="a.csv")
    request = await send(serve(["pass"]), ask(ChatMessage("user", media=[file])))
    assert request.messages[-1]["content"] == f"{file!r}\ncafé;€5"


async def test_video_is_refused_for_openai_and_offered_to_other_servers(serve):
    request = ask(ChatMessage("user", media=[Video.from_url("https://example.com/a.mp4")]))
    sent = (await send(serve(["pass"]), request)).messages[-1]["content"]
    assert sent == [{"type": "video_url", "video_url": {"url": "https://example.com/a.mp4"}}]
    server = serve(official=True)
    with pytest.raises(GenerationError, match="openai/scripted cannot take <Video"):
        await send(server, request)
    assert not server.requests


@pytest.mark.parametrize(
    "failure",
    [
        Error(400, "Invalid content type. image_url is only supported by certain models."),
        Error(500, "image input is not supported - hint: you may need to provide the mmproj"),
        Error(404, "No endpoints found that support image input"),
    ],
)
async def test_a_text_only_model_is_named_with_the_kind_it_did_not_take(serve, provider, failure):
    server = serve([failure])
    with pytest.raises(GenerationError, match=r"scripted did not take the image .* or pass text"):
        await server.client(provider).complete(ask(ChatMessage("user", media=[IMAGE])))
    assert len(server.requests) == 1
