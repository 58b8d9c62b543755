"""Sends a written request through the provider's SDK, with one connection pool for each event loop."""

from __future__ import annotations

import asyncio
import importlib
import json
import math
import threading
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from functools import cache
from typing import Any

from ferrule.models import closing
from ferrule.models.endpoint import Endpoint
from ferrule.models.failures import Failure

MAX_REPLY_BYTES = 64 * 1024 * 1024
MAX_CONNECTIONS = 1000
CONNECT_TIMEOUT_S = 10
_IDLE_TIMEOUT_S = 30
# Two threads that import packages with shared, circular imports can each see half a module.
_IMPORTING = threading.Lock()


class Connection:
    """One SDK client. Building it imports the SDK and loads certificates, so it is built on a thread."""

    def __init__(self, endpoint: Endpoint, timeout_s: float) -> None:
        with _IMPORTING:
            import aiohttp
            import httpx2

            sdk = importlib.import_module(endpoint.provider)
            certificates = _certificates()
        limits = httpx2.Limits(max_connections=MAX_CONNECTIONS, keepalive_expiry=_IDLE_TIMEOUT_S)
        build = sdk.AsyncOpenAI if endpoint.provider == "openai" else sdk.AsyncAnthropic
        self._client = build(
            # Given no key, an SDK would refuse to start, or go looking for one of its own.
            api_key=endpoint.key or "none",
            base_url=endpoint.address,
            default_headers=endpoint.headers,
            max_retries=0,
            timeout=httpx2.Timeout(timeout_s, connect=min(timeout_s, CONNECT_TIMEOUT_S)),
            # A redirect would take the key and the conversation to a server that nobody named.
            http_client=sdk.DefaultAioHttpClient(limits=limits, verify=certificates, follow_redirects=False),
        )
        # These describe the user's machine, and the SDK's work grows with the square of the headers.
        unsent = [name for name in self._client.default_headers if name.lower().startswith("x-stainless")]
        unsent += ["x-stainless-retry-count", "x-stainless-read-timeout", "x-stainless-timeout"]
        self._options: dict[str, Any] = {"headers": dict.fromkeys(unsent, sdk.omit)}
        # For each request the SDK deep-copies the default of every option that it is not given.
        self._options |= {"params": {}, "max_retries": 0, "timeout": self._client.timeout}
        if endpoint.provider == "openai":
            self._options["security"] = {"bearer_auth": True}
        # llama.cpp hangs up after a stream without saying so, and the next request would be lost on that
        # connection. With no TLS, a new one costs next to nothing.
        self._stream_options = self._options
        if endpoint.address.startswith("http://") and not endpoint.official:
            headers = self._options["headers"] | {"connection": "close"}
            self._stream_options = self._options | {"headers": headers}
        self._url = endpoint.address + (f"?{endpoint.query}" if endpoint.query else "")
        self._http = httpx2
        self._refused = sdk.APIStatusError
        self._broken = (sdk.APIConnectionError, httpx2.RequestError, aiohttp.ClientError, OSError)
        self._silent = (sdk.APITimeoutError, httpx2.TimeoutException, TimeoutError)
        self._timeout_s = timeout_s
        self._guard: AsyncGenerator[None] | None = None
        self.users = 0
        self.retired = False

    async def post(self, body: bytes) -> AsyncGenerator[tuple[bool, Any]]:
        """Each JSON document of the reply, and whether it is one event of a stream.

        What the server sent decides that, because some ignore `stream`. Raises `Failure`.
        """
        options = self._stream_options if b'"stream":true' in body else self._options
        try:
            response = await self._client.post(
                self._url, cast_to=self._http.Response, content=body, options=options, stream=True
            )
            try:
                if response.headers.get("content-type", "").startswith("text/event-stream"):
                    async for event in self._http.EventSource(response, MAX_REPLY_BYTES):
                        _check_size(response.num_bytes_downloaded)
                        if event.data.strip() not in ("", "[DONE]"):
                            yield True, _parsed(event.data)
                else:
                    received = bytearray()
                    async for chunk in response.aiter_bytes():
                        received += chunk
                        _check_size(len(received))
                    yield False, _parsed(received)
            finally:
                await response.aclose()
        except self._refused as error:
            said = error.response.text if error.response.is_stream_consumed else str(error)
            raise Failure(said, error.status_code, error.response.headers) from None
        except self._broken as error:
            cause = error.__cause__ or error
            if unsent := _never_connected(error, min(self._timeout_s, CONNECT_TIMEOUT_S)):
                raise unsent from None
            # The transport calls a server that hangs up a connect timeout.
            if isinstance(error, self._silent) and not isinstance(cause, self._http.ConnectTimeout):
                raise Failure(f"it sent nothing for {self._timeout_s:g} s, the client's timeout_s") from None
            raise Failure(str(cause) or type(cause).__name__) from None

    async def keep(self) -> None:
        """Close when the loop shuts down, or when this object is dropped."""
        if self._guard is None:
            self._guard = await closing.guard(self._client)
            await closing.close_stranded()

    async def close(self) -> None:
        if self._guard:
            await self._guard.aclose()


class Connections:
    def __init__(self, endpoint: Endpoint, timeout_s: float) -> None:
        self._settings = (endpoint, timeout_s)
        # A loop's entry is written only from that loop, until it has closed.
        self._by_loop: dict[asyncio.AbstractEventLoop, asyncio.Future[Connection]] = {}

    @asynccontextmanager
    async def use(self) -> AsyncIterator[Connection]:
        connection = await self._open()
        connection.users += 1
        try:
            await connection.keep()
            yield connection
        finally:
            connection.users -= 1
            if connection.retired and not connection.users:
                await connection.close()

    async def aclose(self) -> None:
        """Requests that are under way finish first, and the last of them closes the pool."""
        loop = asyncio.get_running_loop()
        opening = self._by_loop.get(loop)
        if opening and opening.done() and not opening.exception():
            del self._by_loop[loop]
            connection = opening.result()
            connection.retired = True
            if not connection.users:
                await connection.close()

    async def _open(self) -> Connection:
        loop = asyncio.get_running_loop()
        opening = self._by_loop.get(loop)
        if opening is None or (opening.done() and opening.exception()):
            for other in list(self._by_loop):
                if other.is_closed():
                    self._by_loop.pop(other, None)
            opening = self._by_loop[loop] = loop.run_in_executor(None, Connection, *self._settings)
        connection = await asyncio.shield(opening)
        return await self._open() if connection.retired else connection


@cache
def _certificates() -> Any:
    """Loading them takes far longer than a request, and each client would do it again."""
    import httpx2

    return httpx2.create_ssl_context()


def _never_connected(error: BaseException | None, waited_s: float) -> Failure | None:
    """Only aiohttp's own error tells these from a connection that broke after the request was sent."""
    from aiohttp import ClientConnectorError, ConnectionTimeoutError

    while error and not isinstance(error, ClientConnectorError | ConnectionTimeoutError):
        error = error.__cause__
    if error is None:
        return None
    slow = isinstance(error, ConnectionTimeoutError)
    failure = Failure(f"no connection was made within {waited_s:g} s" if slow else str(error))
    failure.billable = False
    return failure


def _check_size(size: int) -> None:
    if size > MAX_REPLY_BYTES:
        raise Failure(f"its reply is larger than {MAX_REPLY_BYTES >> 20} MiB", 200)


def _finite(text: str) -> float | None:
    """Some servers write NaN, which could not be recorded or sent back."""
    return number if math.isfinite(number := float(text)) else None


_DECODER = json.JSONDecoder(strict=False, parse_float=_finite, parse_constant=_finite)


def _parsed(document: str | bytearray) -> Any:
    text = document if isinstance(document, str) else document.decode("utf-8-sig", errors="replace")
    try:
        return _DECODER.decode(text)
    except (ValueError, RecursionError):
        # A web page means a wrong address. Anything else may have been cut off on its way.
        raise Failure(f"its reply is not JSON: {text}", 200 if text.lstrip()[:1] == "<" else None) from None
