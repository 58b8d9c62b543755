"""A scripted model behind a real loopback HTTP server. No language model is involved.

    with ModelServer(["x = self.order('A-1')", Error(503), "return_result(x)"]) as server:
        llm = server.client()                    # in this process, or
        env = {**os.environ, **server.env()}     # for a child
        ...
        assert server.requests[-1].turn == 1

A script is a list that is used once, in order, or a function from `Request` to a step. A function of
`request.turn` also serves concurrent and resumed runs. A step is a string of code for
`execute_python`, a `Reply`, an `Error`, a `Raw` body or `HANG_UP`.

It speaks chat-completions and Anthropic's Messages, streamed if the request asks. Like the providers,
it answers 400 to a history in which a tool call and its result are apart.
"""

import json
import socket
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

KEY = "sk-scripted-0123456789abcdef"
SIGNATURE = "c2NyaXB0ZWQgc2lnbmF0dXJl"
HANG_UP = object()
"""Closes the connection without a word."""

_PROVIDERS = {"/v1/chat/completions": "openai", "/v1/messages": "anthropic"}
_STOP_REASONS = {"stop": "end_turn", "tool_calls": "tool_use", "length": "max_tokens", "refusal": "refusal"}
_PIECE = 7


@dataclass(frozen=True)
class Reply:
    text: str = ""
    calls: Sequence[tuple[str, Any]] = ()
    """Each tool's name and arguments. Arguments given as a string are sent as they are."""
    reasoning: str = ""
    finish: str | None = None
    """`length` or `refusal`, for a reply that does not simply end."""
    input_tokens: int = 100
    output_tokens: int = 20
    cached_tokens: int = 0
    break_after: int | None = None
    """Drops the connection after this many events of a stream."""


@dataclass(frozen=True)
class Error:
    status: int
    message: str = "scripted failure"
    code: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Raw:
    """Sent as it is: text, a dict as JSON, or a list as the events of a stream."""

    body: Any
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Request:
    provider: str
    path: str
    headers: Mapping[str, str]
    """With names in lower case."""
    body: bytes
    port: int
    """The client's, which tells one connection from another."""

    @cached_property
    def json(self):
        return json.loads(self.body)

    @property
    def messages(self):
        return self.json["messages"]

    @property
    def turn(self):
        """How many replies this conversation has had."""
        return sum(message["role"] == "assistant" for message in self.messages)

    @property
    def text(self):
        """All that the model was told, in either format."""
        told = [message for message in self.messages if message["role"] != "assistant"]
        return _text_of([self.json.get("system"), *told])

    @property
    def last_text(self):
        """What the model was told since its last reply."""
        replies = [index for index, message in enumerate(self.messages) if message["role"] == "assistant"]
        return _text_of(self.messages[replies[-1] + 1 :]) if replies else self.text


class ModelServer:
    def __init__(self, script=(), *, streams=True):
        """With `streams=False` it ignores `stream`, as some servers do."""
        self.requests: list[Request] = []
        self.streams = streams
        self.connections: set[socket.socket] = set()
        self._script = script if callable(script) else list(script)
        self._lock = threading.Lock()
        self._failures = []

    def __enter__(self):
        self._http = _Listener(("127.0.0.1", 0), _Handler)
        self._http.scripted = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"
        threading.Thread(target=self._http.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, kind, error, traceback):
        self._http.shutdown()
        self._http.server_close()
        for connection in list(self.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        if self._failures:
            raise self._failures[0]

    def client(self, provider="openai", **options):
        """A real client for this server, whose retries wait only a millisecond."""
        from ferrule.models.client import CompletionClient, RetryConfig

        options = {"api_key": KEY, "retry_config": RetryConfig(base_delay=0.001), **options}
        return CompletionClient(f"{provider}/scripted", f"{self.url}/v1", **options)

    def env(self, provider="openai"):
        """Variables that choose this server's model, and point both providers here."""
        return {
            "FERRULE_MODEL": f"{provider}/scripted",
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "OPENAI_API_KEY": KEY,
            "ANTHROPIC_BASE_URL": self.url,
            "ANTHROPIC_API_KEY": KEY,
        }

    def answer(self, request):
        with self._lock:
            self.requests.append(request)
        if not request.provider:
            return Raw("Not Found", 404)
        if problem := _split_pair(request):
            return Error(400, problem)
        try:
            step = self._script(request) if callable(self._script) else self._next()
        except Exception as error:
            # Raised again when the server closes, where the test can see it.
            self._failures.append(error)
            return Error(400, f"the scripted model's function raised {error!r}")
        return Reply(calls=[("execute_python", {"code": step})]) if isinstance(step, str) else step

    def _next(self):
        with self._lock:
            return self._script.pop(0) if self._script else Error(400, "the scripted model has no reply left")


class _Listener(ThreadingHTTPServer):
    request_queue_size = 1024


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.scripted.connections.add(self.connection)
        # Crash tests kill the client at any moment.
        with suppress(OSError):
            super().handle()
        self.server.scripted.connections.discard(self.connection)

    def log_message(self, *_):
        """`ModelServer.requests` is the log."""

    def do_POST(self):
        server, size = self.server.scripted, int(self.headers["content-length"])
        headers = {name.lower(): value for name, value in self.headers.items()}
        provider = _PROVIDERS.get(self.path.partition("?")[0], "")
        request = Request(provider, self.path, headers, self.rfile.read(size), self.client_address[1])
        step = server.answer(request) if len(request.body) == size else HANG_UP
        if step is HANG_UP:
            self.close_connection = True
        elif isinstance(step, Error):
            self._send(Raw(_error(step), step.status, step.headers))
        elif isinstance(step, Raw):
            self._send(step)
        else:
            whole, pieces = (_completion, _chunks) if provider == "openai" else (_message, _events)
            streamed = server.streams and request.json.get("stream")
            self._send(Raw((pieces if streamed else whole)(step, request)), step.break_after)

    def _send(self, raw, break_after=None):
        self.send_response(raw.status)
        if not isinstance(raw.body, list):
            body = (raw.body if isinstance(raw.body, str) else json.dumps(raw.body)).encode()
            self._headers({"content-type": "application/json", "content-length": len(body), **raw.headers})
            self.wfile.write(body)
            return
        self._headers({"content-type": "text/event-stream", "transfer-encoding": "chunked", **raw.headers})
        for event in raw.body[:break_after]:
            name = f"event: {event['type']}\n" if isinstance(event, dict) and "type" in event else ""
            data = f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()
            self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))
        if break_after is None:
            self.wfile.write(b"0\r\n\r\n")
        else:
            self.close_connection = True

    def _headers(self, headers):
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()


def _text_of(content):
    if isinstance(content, dict):
        return content.get("text") or _text_of(content.get("content"))
    if isinstance(content, list):
        return "\n".join(filter(None, map(_text_of, content)))
    return content or ""


def _split_pair(request):
    waiting = set()
    for message in [*request.messages, {"role": "user"}]:
        blocks = message["content"] if isinstance(message.get("content"), list) else []
        answered = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
        for call_id in [message["tool_call_id"]] if message["role"] == "tool" else answered:
            if call_id not in waiting:
                return f"the result of {call_id} follows no such call"
            waiting.remove(call_id)
        if message["role"] != "tool":
            if waiting:
                return f"no result follows the call {min(waiting)}"
            calls = message.get("tool_calls") or [block for block in blocks if block["type"] == "tool_use"]
            waiting = {call["id"] for call in calls}
    return None


def _error(step):
    """Both providers' clients read this shape."""
    kind = {400: "invalid_request_error", 401: "authentication_error", 404: "not_found_error"}
    details = {"type": kind.get(step.status, "api_error"), "message": step.message, "code": step.code}
    return {"type": "error", "error": details}


def _calls(reply, request):
    for index, (name, arguments) in enumerate(reply.calls):
        text = arguments if isinstance(arguments, str) else json.dumps(arguments)
        yield f"call_{request.turn}_{index}", name, text


def _finish(reply):
    return reply.finish or ("tool_calls" if reply.calls else "stop")


def _pieces(text):
    return [text[start : start + _PIECE] for start in range(0, len(text or ""), _PIECE)]


def _completion(reply, request):
    refused = reply.finish == "refusal"
    message = {"role": "assistant", "content": None, "refusal" if refused else "content": reply.text or None}
    if reply.reasoning:
        message["reasoning_content"] = reply.reasoning
    if reply.calls:
        message["tool_calls"] = [
            {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
            for call_id, name, arguments in _calls(reply, request)
        ]
    return {
        "id": "chatcmpl-scripted",
        "object": "chat.completion",
        "created": 0,
        "model": request.json["model"],
        "choices": [{"index": 0, "message": message, "finish_reason": "stop" if refused else _finish(reply)}],
        "usage": {
            "prompt_tokens": reply.input_tokens,
            "completion_tokens": reply.output_tokens,
            "total_tokens": reply.input_tokens + reply.output_tokens,
            "prompt_tokens_details": {"cached_tokens": reply.cached_tokens},
        },
    }


def _chunks(reply, request):
    whole = _completion(reply, request)
    [choice], usage = whole.pop("choices"), whole.pop("usage")
    deltas = [{"role": "assistant"}]
    for key in ("reasoning_content", "content", "refusal"):
        deltas += [{key: piece} for piece in _pieces(choice["message"].get(key))]
    for index, (call_id, name, arguments) in enumerate(_calls(reply, request)):
        parts = [{"id": call_id, "type": "function", "function": {"name": name, "arguments": ""}}]
        parts += [{"function": {"arguments": piece}} for piece in _pieces(arguments)]
        deltas += [{"tool_calls": [{"index": index, **part}]} for part in parts]
    chunks = [{"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas]
    chunks.append({"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]})
    if request.json.get("stream_options", {}).get("include_usage"):
        chunks.append({"choices": [], "usage": usage})
    return [*({**whole, "object": "chat.completion.chunk", **chunk} for chunk in chunks), "[DONE]"]


def _message(reply, request):
    blocks = [{"type": "thinking", "thinking": reply.reasoning, "signature": SIGNATURE}] * bool(
        reply.reasoning
    )
    blocks += [{"type": "text", "text": reply.text}] * bool(reply.text)
    for call_id, name, text in _calls(reply, request):
        arguments = {}
        with suppress(ValueError):
            arguments = json.loads(text)
        blocks.append({"type": "tool_use", "id": call_id, "name": name, "input": arguments})
    return {
        "id": "msg_scripted",
        "type": "message",
        "role": "assistant",
        "model": request.json["model"],
        "content": blocks,
        "stop_reason": _STOP_REASONS[_finish(reply)],
        "stop_sequence": None,
        "usage": {
            "input_tokens": reply.input_tokens - reply.cached_tokens,
            "output_tokens": reply.output_tokens,
            "cache_read_input_tokens": reply.cached_tokens,
        },
    }


def _events(reply, request):
    whole = _message(reply, request)
    arguments = {call_id: text for call_id, _, text in _calls(reply, request)}
    opening = {**whole, "content": [], "stop_reason": None, "usage": {**whole["usage"], "output_tokens": 1}}
    events = [{"type": "message_start", "message": opening}, {"type": "ping"}]
    for index, block in enumerate(whole["content"]):
        if block["type"] == "tool_use":
            empty = {"input": {}}
            deltas = [
                {"type": "input_json_delta", "partial_json": p} for p in _pieces(arguments[block["id"]])
            ]
        else:
            kind = block["type"]
            empty = dict.fromkeys(block.keys() - {"type"}, "")
            deltas = [{"type": f"{kind}_delta", kind: piece} for piece in _pieces(block[kind])]
            deltas += [{"type": "signature_delta", "signature": SIGNATURE}] * (kind == "thinking")
        events.append({"type": "content_block_start", "index": index, "content_block": block | empty})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    ending = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
    events.append({"type": "message_delta", "delta": ending, "usage": {"output_tokens": reply.output_tokens}})
    return [*events, {"type": "message_stop"}]
