import asyncio
import logging
import threading
import time
import traceback
from email.utils import formatdate
from types import SimpleNamespace

import pytest

from ferrule.core.errors import ConfigError, GenerationError
from ferrule.core.media import Image
from ferrule.models import client, connections
from ferrule.models.client import CompletionClient, RetryConfig
from ferrule.models.contract import ChatMessage, ContextOverflow, ModelUnavailable
from tests.support.conversations import PNG, ask
from tests.support.model_server import HANG_UP, KEY, Error, Raw, Reply


@pytest.fixture
def waits(monkeypatch):
    """The waits between attempts, which are noted and not sat through."""
    noted = []

    async def sleep(seconds):
        noted.append(seconds)

    monkeypatch.setattr(client, "asyncio", SimpleNamespace(sleep=sleep))
    return noted


@pytest.mark.parametrize(
    "failure",
    [
        *(Error(status) for status in (408, 429, 500, 503, 529)),
        Error(429, "Too many tokens per minute"),
        Error(424, headers={"X-Should-Retry": "true"}),
        HANG_UP,
        Raw('{"choices": [{"mess'),
        Raw({"choices": []}),
        Raw({"error": {"code": 502, "message": "upstream failed"}}),
        Raw([{"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}]),
    ],
)
async def test_a_passing_failure_is_retried_with_the_same_request(serve, provider, failure):
    server = serve([failure, Reply("ok")])
    assert (await server.client(provider).complete(ask())).content == "ok"
    first, second = server.requests
    assert first.body == second.body


async def test_waits_double_until_the_retries_are_spent(serve, provider, waits):
    server = serve(lambda request: Error(503, "down for repairs"))
    with pytest.raises(ModelUnavailable, match=r"failed in 4 attempts: down for repairs \(HTTP 503\)"):
        await server.client(provider, retry_config=RetryConfig()).complete(ask())
    assert len(server.requests) == 4
    assert all(most / 2 <= wait <= most for wait, most in zip(waits, (1, 2, 4), strict=True))


@pytest.mark.parametrize(
    ("headers", "least", "most"),
    [
        ({"Retry-After": "7"}, 7, 7.7),
        ({"Retry-After": "7", "Retry-After-Ms": "2500"}, 2.5, 2.75),
        ({"Retry-After": "86400"}, 60, 60),
        ({"Retry-After": "inf"}, 60, 60),
        ({"Retry-After": "Wed, 21 Oct 2015 07:28:00 GMT"}, 0, 0),
        *(({"Retry-After": nonsense}, 0.5, 1) for nonsense in ("soon", "-5", "nan")),
    ],
)
async def test_retry_after_is_honoured_up_to_a_cap(serve, provider, waits, headers, least, most):
    server = serve([Error(429, headers=headers), Reply("ok")])
    await server.client(provider, retry_config=RetryConfig()).complete(ask())
    [wait] = waits
    assert least <= wait <= most


async def test_retry_after_may_be_a_date(serve, waits):
    server = serve([Error(429, headers={"Retry-After": formatdate(time.time() + 900, usegmt=True)}), "pass"])
    await server.client(retry_config=RetryConfig(max_delay=3600)).complete(ask())
    assert 780 < waits[0] <= 990


@pytest.mark.parametrize("value", [-1, "3", float("nan")])
def test_a_bad_retry_setting_is_refused(value):
    with pytest.raises(ConfigError, match="max_retries must be a number, 0 or more"):
        RetryConfig(max_retries=value)


@pytest.mark.parametrize(
    ("failure", "message"),
    [
        (Error(401, "invalid key"), "refused the key: invalid key .HTTP 401.. Check api_key"),
        (Error(400, "API key not valid"), "refused the key"),
        (Error(404, "model: scripted"), "has no model named scripted"),
        (Error(400, "scripted is not a valid model ID"), "has no model named scripted"),
        (Error(403), "denied access"),
        (Error(429, "You exceeded your quota", code="insufficient_quota"), "no quota left.*Add credit"),
        (Error(400, "Your credit balance is too low"), "no quota left"),
        (Error(400, "You have reached your specified workspace API usage limits"), "no quota left"),
        (Error(429, "You have reached your specified API usage limits"), "no quota left"),
        (Error(503, headers={"X-Should-Retry": "false"}), "failed in 1 attempt:"),
        (Raw([{"type": "error", "error": {"type": "permission_error", "message": "No"}}]), "denied access"),
        (Error(400, "seed: must be an integer"), "rejected the request: seed: must be an integer"),
        (Raw("404 page not found", 404), "did not answer as a model server.*_BASE_URL"),
        (Raw("<html>Sign in</html>"), "did not answer as a model server"),
        (Raw({"status": "ok"}), "did not answer as a model server"),
        (Raw("[1, 2]"), "did not answer as a model server"),
    ],
)
async def test_a_lasting_failure_is_explained_and_not_retried(serve, provider, failure, message):
    server = serve([failure])
    with pytest.raises(ModelUnavailable, match=f"^{provider}/scripted: .*{message}"):
        await server.client(provider).complete(ask())
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    "failure",
    [
        Error(400, "Please reduce the length of the messages", code="context_length_exceeded"),
        Error(400, "prompt is too long: 210000 tokens > 200000 maximum"),
        Error(400, "request (12031 tokens) exceeds the available context size (8192 tokens)"),
        Error(500, "the request exceeds the available context size"),
        Error(400, "The input token count (1200000) exceeds the maximum number of tokens allowed"),
        Error(429, "Request too large for gpt-4o on tokens per min (TPM): Limit 30000, Requested 30601"),
        Raw("<html>Too large</html>", 413),
    ],
)
async def test_an_overflowing_context_has_its_own_error(serve, provider, failure):
    server = serve([failure])
    with pytest.raises(ContextOverflow, match="too long for the model"):
        await server.client(provider).complete(ask())
    assert len(server.requests) == 1


@pytest.mark.parametrize(("seen", "unseen", "error"), [(20, 1, ContextOverflow), (1, 20, GenerationError)])
@pytest.mark.parametrize(
    "said", ["image dimensions exceed max allowed size for many-image requests", "Too much media: 101 images"]
)
async def test_too_many_images_are_an_overflow_if_most_have_been_seen(serve, said, seen, unseen, error):
    old, new = (ChatMessage("user", "Look.", media=[Image("image/png", PNG)] * n) for n in (seen, unseen))
    with pytest.raises(GenerationError) as caught:
        await (
            serve([Error(400, said)])
            .client("anthropic")
            .complete(ask(old, ChatMessage("assistant", "Yes."), new))
        )
    assert caught.type is error


@pytest.mark.parametrize(
    "said",
    [
        "max_tokens: 16384 > 4096, which is the maximum allowed number of output tokens for claude-3-haiku",
        "max_tokens is too large: 16384. This model supports at most 4096 completion tokens, whereas you",
    ],
)
async def test_max_tokens_comes_down_to_what_the_model_can_write(serve, provider, said):
    server = serve([Error(400, said), Reply("ok"), Reply("ok"), Reply("ok")])
    llm = server.client(provider)
    for wanted in (16_384, 16_384, 100):
        await llm.complete(ask(max_tokens=wanted))
    assert [request.json["max_tokens"] for request in server.requests] == [16_384, 4096, 4096, 100]


async def test_options_about_tools_go_only_with_tools(serve):
    server = serve([Reply("ok"), Reply("ok")])
    llm = server.client(parallel_tool_calls=False, tool_choice="auto")
    await llm.complete(ask())
    await llm.complete(ask(tools=()))
    options = {"parallel_tool_calls", "tool_choice"}
    assert [options & request.json.keys() for request in server.requests] == [options, set()]


async def test_without_a_key_nothing_is_sent_to_the_provider(serve, provider):
    server = serve(official=True)
    with pytest.raises(ModelUnavailable, match=f"needs a key. Set {provider.upper()}_API_KEY"):
        await CompletionClient(f"{provider}/m", server.url).complete(ask())
    assert not server.requests


async def test_another_server_is_tried_without_a_key(serve, provider):
    server = serve([Error(401)])
    with pytest.raises(ModelUnavailable, match=f"needs a key.*Set {provider.upper()}_API_KEY"):
        await server.client(provider, api_key=None).complete(ask())
    assert len(server.requests) == 1


async def test_a_refused_key_is_named_by_the_variable_that_gave_it(serve, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", KEY)
    server = serve([Error(401)])
    with pytest.raises(ModelUnavailable, match="Check ANTHROPIC_AUTH_TOKEN"):
        await server.client("anthropic", api_key=None).complete(ask())
    assert server.requests[0].headers["authorization"] == f"Bearer {KEY}"


@pytest.mark.parametrize("status", [200, 401, 503])
async def test_keys_that_a_server_echoes_reach_no_error_or_log(serve, provider, status, caplog):
    caplog.set_level(logging.DEBUG, "ferrule")
    server = serve(lambda request: Raw({"detail": f"{request.path} {request.headers}"}, status))
    address, headers = f"{server.url}/v1?key=hush%2Fquery", {"X-Proxy-Auth": "Basic hush-header"}
    quick = RetryConfig(base_delay=0)
    llm = CompletionClient(f"{provider}/m", address, "hush-key", headers=headers, retry_config=quick)
    with pytest.raises(ModelUnavailable, match=r"\*{10}") as caught:
        await llm.complete(ask())
    assert "hush" not in "".join(traceback.format_exception(caught.value)) + caplog.text + repr(llm)


async def test_a_placeholder_key_does_not_garble_an_error(serve):
    server = serve([Error(404, "model not found, try: ollama pull")])
    with pytest.raises(ModelUnavailable, match="ollama pull"):
        await server.client(api_key="ollama").complete(ask())


async def test_a_servers_words_are_quoted_briefly_and_without_control_characters(serve):
    with pytest.raises(ModelUnavailable) as caught:
        await serve([Error(400, "\x1b[2Jbad\n" * 10_000)]).client().complete(ask())
    assert str(caught.value).isprintable() and len(str(caught.value)) < 800


async def test_a_redirect_is_not_followed(serve, provider):
    other = serve()
    server = serve([Raw("", 307, {"location": f"{other.url}/v1/messages"})])
    with pytest.raises(ModelUnavailable, match="did not answer as a model server"):
        await server.client(provider).complete(ask())
    assert not other.requests


async def test_a_server_that_keeps_hanging_up_is_reported_as_down(serve, provider):
    with pytest.raises(ModelUnavailable, match=r"no complete reply in 4 attempts.*server is running"):
        await serve(lambda request: HANG_UP).client(provider).complete(ask())


async def test_a_silent_server_meets_the_timeout(serve, provider):
    over = threading.Event()
    server = serve(lambda request: over.wait(60) and HANG_UP)
    llm = server.client(provider, timeout_s=0.1, retry_config=RetryConfig(max_retries=0))
    with pytest.raises(ModelUnavailable, match=r"0\.1 s, the client's timeout_s"):
        await llm.complete(ask())
    over.set()


async def test_a_call_can_be_cancelled_and_the_client_goes_on(serve, provider):
    arrived, over = threading.Event(), threading.Event()
    server = serve(
        lambda request: Reply("ok") if arrived.is_set() else arrived.set() or (over.wait(60) and "1")
    )
    llm = server.client(provider)
    call = asyncio.create_task(llm.complete(ask()))
    await asyncio.to_thread(arrived.wait, 60)
    call.cancel()
    with pytest.raises(asyncio.CancelledError):
        await call
    assert (await llm.complete(ask())).content == "ok"
    over.set()


@pytest.mark.parametrize("on_text", [None, len])
async def test_an_oversized_reply_is_refused(serve, provider, monkeypatch, on_text):
    monkeypatch.setattr(connections, "MAX_REPLY_BYTES", 2000)
    server = serve([Reply("x" * 3000)])
    with pytest.raises(ModelUnavailable, match="reply is larger than"):
        await server.client(provider).complete(ask(on_text=on_text))
    assert len(server.requests) == 1
