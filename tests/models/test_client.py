import json
import logging

import pytest

from ferrule.core.errors import ConfigError
from ferrule.models.client import CompletionClient, RetryConfig, get_llm_client
from ferrule.models.contract import ChatMessage, ToolCall, Usage
from tests.support.conversations import answered, ask
from tests.support.model_server import KEY, Error, Raw, Reply

CODE = ("execute_python", {"code": "print('café ☕')"})
SCHEMA = {"type": "object", "properties": {"refund": {"type": "boolean"}}, "required": ["refund"]}


@pytest.fixture(params=["whole", "streamed"])
def on_text(request):
    return [].append if request.param == "streamed" else None


async def test_a_reply_has_its_text_calls_reasoning_and_usage(serve, provider, on_text):
    scripted = Reply("Let me look.", [CODE, ("return_result", {"result": 1})], "Hmm.", cached_tokens=60)
    reply = await serve([scripted]).client(provider).complete(ask(on_text=on_text))
    assert (reply.content, reply.reasoning, reply.finish_reason) == ("Let me look.", "Hmm.", "tool_calls")
    assert [(call.name, json.loads(call.arguments)) for call in reply.tool_calls] == scripted.calls
    assert reply.usage == Usage(input_tokens=100, output_tokens=20, cache_read_tokens=60)


@pytest.mark.parametrize(("finish", "text"), [("length", "The refund is"), ("refusal", "I can't do that.")])
async def test_a_cut_off_reply_and_a_refusal_say_so_and_keep_their_usage(
    serve, provider, on_text, finish, text
):
    reply = await serve([Reply(text, finish=finish)]).client(provider).complete(ask(on_text=on_text))
    assert (reply.finish_reason, reply.content, reply.usage.output_tokens) == (finish, text, 20)


async def test_a_prompt_that_a_filter_blocks_is_a_refusal(serve):
    server = serve([Error(400, "The prompt was filtered", code="content_filter")])
    reply = await server.client().complete(ask())
    assert (reply.finish_reason, reply.content) == ("refusal", "The prompt was filtered")


async def test_malformed_arguments_reach_the_caller_and_do_not_spoil_later_requests(serve, provider):
    broken = '{"code": "refund(10'
    server = serve([Reply(calls=[("execute_python", broken)], finish="length"), Reply("ok")])
    client = server.client(provider)
    reply = await client.complete(ask(on_text=print))
    assert (reply.tool_calls[0].arguments, reply.finish_reason) == (broken, "length")
    await client.complete(ask(*answered(reply)))
    said = server.requests[1].messages[-2]
    if provider == "openai":
        sent = json.loads(said["tool_calls"][0]["function"]["arguments"])
    else:
        sent = said["content"][0]["input"]
    assert sent == {"malformed_arguments": broken}


async def test_usage_is_estimated_when_the_server_reports_none(serve):
    server = serve([Raw({"choices": [{"message": {"content": "word " * 400}}]})])
    reply = await server.client().complete(ask(ChatMessage("user", "x" * 4000)))
    assert 1000 <= reply.usage.input_tokens < 1100
    assert 500 <= reply.usage.output_tokens < 550


async def test_any_text_can_be_sent(serve, provider):
    server = serve([Reply("ok")])
    await server.client(provider).complete(ask(ChatMessage("user", 'é ☕ "}]\\ \x00 \udc80')))
    assert server.requests[0].text.endswith('é ☕ "}]\\ \x00 ?')


async def test_a_message_is_converted_once_however_often_it_is_sent(serve, provider):
    class Counted(list):
        reads = 0

        def __iter__(self):
            self.reads += 1
            return super().__iter__()

    calls = Counted([ToolCall("c1", "execute_python", "{}")])
    request = ask(ChatMessage("assistant", "", calls), ChatMessage("tool", "ok", tool_call_id="c1"))
    server = serve(lambda request: "pass")
    for _ in range(3):
        await server.client(provider).complete(request)
    assert (calls.reads, len(server.requests)) == (1, 3)


async def test_one_conversation_can_move_between_providers(serve):
    server = serve([Reply(calls=[CODE], reasoning="private")] * 3)
    history = []
    for provider in ("anthropic", "openai", "anthropic"):
        history += answered(await server.client(provider).complete(ask(*history)))
    assert [request.body.count(b"private") for request in server.requests] == [0, 0, 1]


async def test_the_clients_settings_apply_unless_the_request_has_its_own(serve, provider):
    server = serve(lambda request: "pass")
    client = server.client(provider, max_tokens=50, temperature=0.5, top_k=3, headers={"X-Team": "shop"})
    await client.complete(ask())
    await client.complete(ask(max_tokens=9, temperature=0))
    sent = [
        [request.json[key] for key in ("max_tokens", "temperature", "top_k")] for request in server.requests
    ]
    assert sent == [[50, 0.5, 3], [9, 0, 3]]
    assert server.requests[0].headers["x-team"] == "shop"


async def test_a_rejected_temperature_is_left_out_from_then_on_with_a_warning(serve, provider, caplog):
    server = serve([Error(400, "Unsupported value: 'temperature'"), "pass", "pass"])
    client = server.client(provider, retry_config=RetryConfig(max_retries=0))
    for _ in range(2):
        await client.complete(ask(temperature=0))
    assert ["temperature" in request.json for request in server.requests] == [True, False, False]
    assert [record.levelno for record in caplog.records] == [logging.WARNING]


async def test_a_rejected_schema_moves_into_the_prompt(serve, provider):
    server = serve([Error(400, "Invalid schema"), Reply("{}")], official=True)
    await server.client(provider).complete(ask(tools=(), output_schema=SCHEMA))
    first, second = server.requests
    native = {"response_format", "output_config"}
    assert first.json.keys() & native and json.dumps(SCHEMA) not in first.text
    assert not second.json.keys() & native and json.dumps(SCHEMA) in second.text


async def test_the_environment_gives_the_address_and_the_key(serve, provider, monkeypatch):
    server = serve([Reply("ok")])
    for name, value in server.env(provider).items():
        monkeypatch.setenv(name, f" {value}\n")
    await get_llm_client(f"{provider}/vendor/model:7b").complete(ask())
    [request] = server.requests
    assert (request.provider, request.json["model"]) == (provider, "vendor/model:7b")
    assert request.headers["authorization"] == f"Bearer {KEY}"
    assert not [name for name in request.headers if name.startswith("x-stainless")]


@pytest.mark.parametrize(
    ("model", "ending", "path"),
    [
        ("openai/m", "/v1/", "/v1/chat/completions"),
        ("m", "/v1/chat/completions", "/v1/chat/completions"),
        ("openai/m", "/v1?api-version=2", "/v1/chat/completions?api-version=2"),
        ("anthropic/m", "", "/v1/messages"),
        ("anthropic/m", "/v1/messages/", "/v1/messages"),
    ],
)
async def test_an_address_may_be_written_in_any_usual_way(serve, model, ending, path):
    server = serve([Reply("ok")])
    await CompletionClient(model, server.url + ending).complete(ask())
    assert (server.requests[0].path, server.requests[0].json["model"]) == (path, "m")


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("gpt-4o", {}, "'gpt-4o' is not a model name. Write anthropic/NAME"),
        ("antropic/claude", {}, "did you mean anthropic?"),
        ("openai/", {}, "not a model name"),
        (None, {}, "not a model name"),
        ("openai/m", {"base_url": "localhost:11434"}, "base_url must be an address such as"),
        ("openai/m", {"base_url": KEY}, "base_url must be an address such as"),
        ("openai/m", {"base_url": f"http://me:{KEY}@localhost"}, "must not hold a user or password"),
        ("openai/m", {"api_key": f"{KEY}\nx"}, "characters that no HTTP header can hold"),
        ("openai/m", {"api_key": KEY.encode()}, "api_key must be text"),
        ("openai/m", {"apikey": KEY}, "did you mean api_key?"),
        ("openai/m", {"api_base": "http://localhost"}, "did you mean base_url?"),
        ("openai/m", {"stream": True}, "cannot be an option"),
        ("openai/m", {"seed": object()}, "seed must be JSON data"),
        ("openai/m", {"timeout_s": 0}, "timeout_s must be a number above 0"),
        ("anthropic/m", {"native_tools": False}, "needs a chat-completions server"),
        ("openai/m", {"retry_config": 3}, "retry_config must be a RetryConfig"),
    ],
)
def test_a_bad_setting_is_named_at_once_and_no_key_is_repeated(model, options, message):
    with pytest.raises(ConfigError) as caught:
        get_llm_client(model, **options)
    assert message in str(caught.value)
    assert KEY not in str(caught.value)
