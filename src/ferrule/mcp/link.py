"""One session with a server, from its handshake until it ends. Everything here is on the background loop."""

from __future__ import annotations

import asyncio
import logging
import math
import ssl
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, suppress
from functools import cache, partial
from typing import Any

import anyio
import httpx2
import mcp_types as types
from mcp.client.client import Client
from mcp.client.oauth import OAuthError
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from ferrule import __version__
from ferrule.core import loop
from ferrule.mcp import diagnosis
from ferrule.mcp.accounts import Account
from ferrule.mcp.authorization import authentication
from ferrule.mcp.elicitation import relay
from ferrule.mcp.exchange import EXCHANGE, Exchange, paused
from ferrule.mcp.failures import Code, ServerUnavailable
from ferrule.mcp.log import ServerLog
from ferrule.mcp.mending import mending
from ferrule.mcp.servers import Login, Remote, Server, Stdio, Tool
from ferrule.mcp.stdio import MAX_MESSAGE_BYTES, Process

MAX_PAGES = 1000
MAX_LISTED = 10_000
GOODBYE_S = 2.0
RELIST_GAP_S = 0.1

# What goes wrong is raised to the caller, and the SDK would print a traceback for it as well.
logging.getLogger("mcp.client").addHandler(logging.NullHandler())


class Link:
    client: Client
    usable = False
    """Whether new requests may use it."""
    process: Process | None = None

    def __init__(
        self, server: Server, log: ServerLog, account: Account | None, login: Login | None, *, legacy: bool
    ) -> None:
        self.server, self.log, self.legacy = server, log, legacy
        self.loop = asyncio.get_running_loop()
        self.exchanges: dict[Exchange, None] = {}
        self.tools: list[Tool] = []
        self.on_tools: Callable[[], None] = lambda: None
        self._account, self._login = account, login
        self._handshake = Exchange(label=server.name, timeout_s=server.connect_timeout_s)
        self._scope = self._handshake.scope = anyio.CancelScope()
        self._leave = asyncio.Event()
        self._opened: asyncio.Future[None] = self.loop.create_future()
        self._stale = False
        self._listing = asyncio.Lock()
        self._task = loop.spawn(self._live())

    @property
    def status(self) -> int | None:
        """Of the last HTTP response in its handshake."""
        return self._handshake.status

    async def opened(self) -> None:
        """Raises `ServerUnavailable`."""
        await asyncio.shield(self._opened)

    async def close(self) -> None:
        self.usable = False
        self._leave.set()
        self._scope.deadline = self.loop.time() + (GOODBYE_S if self._opened.done() else 0)
        await asyncio.shield(self._task)

    def retire(self) -> None:
        """Take no more requests, and end once those in flight have."""
        self.usable = False
        if self._opened.done() and not self.exchanges:
            self._leave.set()
            self._scope.deadline = self.loop.time() + GOODBYE_S

    def unavailable(self, error: BaseException, exchange: Exchange) -> ServerUnavailable:
        needs_auth = isinstance(error, OAuthError) or exchange.status == 401
        return self._failure(diagnosis.of_error(self.server, error, exchange), needs_auth)

    def _failure(self, found: diagnosis.Diagnosis, needs_auth: bool = False) -> ServerUnavailable:
        code, problem, hint = found[0], self.log.masked(found[1]), self.log.masked(found[2])
        return ServerUnavailable(self.server.name, code, problem, hint, self.log.tail, needs_auth)

    async def _live(self) -> None:
        """The SDK's contexts have to be entered and left by one task."""
        loop.closers.add(self.close)
        self.exchanges[self._handshake] = None
        self._handshake.restart_clock()
        error: BaseException | None = None
        try:
            with self._scope:
                async with AsyncExitStack() as stack:
                    await self._connect(stack)
                    await self._leave.wait()
        except Exception as caught:
            error = diagnosis.innermost(caught)
        finally:
            self.usable = False
            if self.process:
                await self.process.stop()
            loop.closers.discard(self.close)
            if not self._opened.done():
                self._opened.set_exception(self._why_not(error))

    def _why_not(self, error: BaseException | None) -> ServerUnavailable:
        transport = self.server.transport
        if self._leave.is_set():
            return self._failure((Code.CONNECTION_FAILED, "it was closed while connecting", "Try again."))
        if isinstance(transport, Stdio) and isinstance(error, OSError):
            return self._failure(diagnosis.of_launch(transport, error))
        if self.process and self.process.problem and (error is None or not _is_answer(error)):
            problem = f"{self.process.problem} before it was ready"
            return self._failure((Code.COMMAND_START_FAILED, problem, "Check its args and env."))
        if error is None:
            return self._failure(diagnosis.of_timeout(self.server))
        return self.unavailable(error, self._handshake)

    async def _connect(self, stack: AsyncExitStack) -> None:
        transport = self.server.transport
        client = Client(
            self._piped(transport) if isinstance(transport, Stdio) else self._remote(transport),
            mode="legacy" if self.legacy or transport.type == "sse" else "auto",
            client_info=types.Implementation(name="ferrule", version=__version__),
            elicitation_callback=self._elicit,
            message_handler=self._notice,
            middleware=[mending] if isinstance(transport, Remote) else None,
            # An effect has happened whether or not its result fits a schema, and failing it invites a retry.
            validate_tool_results=False,
            cache=None,
        )
        self.client = await stack.enter_async_context(client)
        tools = client.server_capabilities.tools
        if tools and tools.list_changed and client.protocol_version in MODERN_PROTOCOL_VERSIONS:
            stack.callback(loop.spawn(self._listen()).cancel)
        await self._list_tools()
        del self.exchanges[self._handshake]
        self._scope.deadline, self.usable = math.inf, True
        self._opened.set_result(None)

    @asynccontextmanager
    async def _piped(self, program: Stdio) -> AsyncIterator[Any]:
        self.process = Process(self.log, self.retire)
        with anyio.CancelScope(shield=True):
            await self.process.start(program)
        yield self.process, self.process

    @asynccontextmanager
    async def _remote(self, remote: Remote) -> AsyncIterator[Any]:
        auth = None
        if self._account and not remote.has_credentials:
            auth = authentication(remote.url, self._account, self._login, lambda: paused(self.exchanges))
        http = httpx2.AsyncClient(
            headers={name: value.strip() for name, value in remote.headers.items()},
            auth=auth,
            verify=_certificates(),
            timeout=httpx2.Timeout(None, connect=self.server.connect_timeout_s),
            event_hooks={"response": [self._note_response]},
        )
        if remote.type == "sse":
            async with sse_client(
                remote.url,
                httpx_client_factory=lambda *_, **__: http,
                max_sse_event_size=MAX_MESSAGE_BYTES,
            ) as streams:
                yield streams
            return
        async with (
            http,
            streamable_http_client(
                remote.url,
                http_client=http,
                max_sse_event_size=MAX_MESSAGE_BYTES,
                keep_open_on_network_error=True,
            ) as streams,
        ):
            yield streams

    async def _note_response(self, response: httpx2.Response) -> None:
        """The SDK turns HTTP statuses into JSON-RPC errors, which do not say whether a call was taken up."""
        method, sse = response.request.method, self.server.transport.type == "sse"
        if method == "POST" or (sse and method == "GET"):
            exchange = EXCHANGE.get() or self._handshake
            exchange.status = response.status_code
            exchange.accepted |= response.is_success
        if sse and method == "GET" and response.is_success:
            response.stream = _Watched(response.stream, self.retire)
        elif "text/event-stream" not in response.headers.get("content-type", "").lower():
            vars(response)["aiter_bytes"] = partial(_bounded, response.aiter_bytes)

    async def _list_tools(self) -> None:
        try:
            listed = await all_pages(self.client.list_tools, "tools")
        except MCPError as error:
            if self.client.server_capabilities.tools or not _is_answer(error):
                raise
            listed = []
        self.tools = list({tool["name"]: tool for tool in listed}.values())

    async def refresh_tools(self) -> None:
        """Once a server has said that its tools changed, no call goes out on the old definitions."""
        if not self._stale and not self._listing.locked():
            return
        async with self._listing:
            if self._stale:
                self._stale = False
                try:
                    await self._list_tools()
                except BaseException:
                    self._stale = True
                    raise
                self.on_tools()

    async def _notice(self, message: object) -> None:
        if isinstance(message, types.LoggingMessageNotification):
            self.log.add(f"{message.params.level}: {message.params.data}\n".encode(errors="replace"))
        elif isinstance(message, types.ToolListChangedNotification) and not self._stale:
            self._stale = True
            loop.spawn(self._relist())

    async def _relist(self) -> None:
        # The gap gathers a burst of notices, and slows a server that sends one with every list.
        await asyncio.sleep(RELIST_GAP_S)
        with suppress(Exception), anyio.move_on_after(self.server.connect_timeout_s):
            await self.opened()
            await self.refresh_tools()

    async def _listen(self) -> None:
        """From revision 2026-07-28, notices come only to those who ask for them."""
        delay = 1.0
        while True:
            with suppress(Exception):
                async with self.client.listen(tools_list_changed=True) as events:
                    if delay > 1:  # a change may have been missed in between
                        await self._notice(types.ToolListChangedNotification())
                    async for _ in events:
                        await self._notice(types.ToolListChangedNotification())
            await asyncio.sleep(delay)
            delay = min(delay * 2, 60)

    async def _elicit(self, context: Any, params: Any) -> types.ElicitResult | types.ErrorData:
        # Over stdio, the older revisions do not say which call a question belongs to.
        known = EXCHANGE.get()
        waiting = [known] if known in self.exchanges and known else list(self.exchanges)
        asker = min(waiting, key=lambda each: len(each.questions), default=None)
        if asker is None or asker.ask is None or len({each.tenant for each in waiting}) > 1:
            return types.ElicitResult(action="cancel")
        asked, line = as_json(params), asker.line
        # A client is shown a question only if it is certainly its own.
        own = line and len(waiting) == 1 and "url" not in asked and line.offers("elicitation")
        asking = relay(line, asked) if line and own else asker.ask(asked)
        asker.questions.add(question := loop.spawn(asking))
        try:
            with paused(waiting):
                await asyncio.wait([question])
        finally:
            question.cancel()
            asker.questions.discard(question)
        return types.ElicitResult(**({"action": "cancel"} if question.cancelled() else question.result()))


class _Watched(httpx2.AsyncByteStream):
    """The SSE transport's one stream, whose end is the session's. The SDK tells nobody of it."""

    def __init__(self, stream: Any, on_end: Callable[[], None]) -> None:
        self._stream, self._on_end = stream, on_end

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for chunk in self._stream:
                yield chunk
        finally:
            self._on_end()

    async def aclose(self) -> None:
        await self._stream.aclose()


async def _bounded(read: Callable[[], AsyncGenerator[bytes, None]]) -> AsyncIterator[bytes]:
    """The SDK reads a plain body of any size. It is measured here, after it has been decompressed."""
    size = 0
    async with aclosing(read()) as chunks:
        async for chunk in chunks:
            if (size := size + len(chunk)) > MAX_MESSAGE_BYTES:
                raise httpx2.ReadError(f"it sent a message of more than {MAX_MESSAGE_BYTES >> 20} MiB")
            yield chunk


async def all_pages(fetch: Callable[..., Awaitable[Any]], key: str) -> list[dict[str, Any]]:
    """Every item of a paged list, as JSON."""
    read: list[list[dict[str, Any]]] = []
    cursors: list[str | None] = [None]
    while len(read) < MAX_PAGES:
        page = await fetch(cursor=cursors[-1])
        items = [*map(as_json, getattr(page, key))]
        # A cursor is opaque, and may be empty or repeat. But some servers go round in a circle.
        circling = page.next_cursor in cursors[1:] and (not items or items in read)
        read.append([] if circling else items)
        if sum(map(len, read)) > MAX_LISTED:
            break
        if circling or page.next_cursor is None:
            return [item for each in read for item in each]
        cursors.append(page.next_cursor)
    raise ValueError(f"it lists more than {MAX_LISTED:,} {key}, or {MAX_PAGES:,} pages of them")


def as_json(model: Any) -> dict[str, Any]:
    return dict(model.model_dump(by_alias=True, mode="json", exclude_none=True))


def _is_answer(error: BaseException) -> bool:
    return isinstance(error, MCPError) and error.code != types.CONNECTION_CLOSED


@cache
def _certificates() -> ssl.SSLContext:
    """Loading them would hold up every other server on the loop, each time."""
    return httpx2.create_ssl_context()
