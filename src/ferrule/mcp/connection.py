"""A lasting connection to one server."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, TypeVar
from weakref import WeakSet

from ferrule.core import loop
from ferrule.core.errors import Unavailable
from ferrule.core.extras import require
from ferrule.mcp.accounts import Account, current_account
from ferrule.mcp.exchange import Exchange
from ferrule.mcp.failures import Code, ServerUnavailable
from ferrule.mcp.log import ServerLog, log
from ferrule.mcp.servers import Login, Remote, Server, Tool

if TYPE_CHECKING:
    from ferrule.mcp.link import Link

T = TypeVar("T")

FIRST_DELAY_S, MAX_DELAY_S = 0.25, 30.0
MAX_WAIT_S = 1.0
"""A caller sits out a back-off this short. During a longer one it is told the last failure at once."""
_OTHER_TYPE = (400, 404, 405)
"""How a server refuses the HTTP transport that it does not speak."""


class Connection:
    """Connects when it is first needed, and again whenever it has been lost, with back-off.

    Its methods may be awaited on any loop, or passed to `bridge.block` on any thread. It lasts until
    `close`, or until the process exits. Tools are called through `operations.operations_for`.

    Args:
        account: Whose stored OAuth tokens to use. By default, the current caller's.
        login: Lets a 401 start OAuth. Without it, a 401 that no refresh cures is a failure.
    """

    def __init__(self, server: Server, *, account: Account | None = None, login: Login | None = None) -> None:
        require("mcp", "an MCP server")
        self.server = server
        self.tools: list[Tool] = []
        """The definitions that it listed last, as plain JSON. A change makes it a new list."""
        self.capabilities: frozenset[str] = frozenset()
        """Such as `tools`, `resources` and `prompts`."""
        self.instructions = ""
        self.protocol_version = ""
        self.log = ServerLog(server.name, server.transport)
        self._account = account or (current_account() if isinstance(server.transport, Remote) else None)
        self._login = login
        self._listeners: list[Callable[[list[Tool]], None]] = []
        self._link: Link | None = None
        self._links: WeakSet[Link] = WeakSet()
        """Also those that have been replaced, and are still finishing their calls."""
        self._connecting: asyncio.Task[Link] | None = None
        self._closed = self._legacy = False
        self._failure: ServerUnavailable | None = None
        self._delay = self._retry_at = 0.0

    @property
    def stderr(self) -> str:
        """The last few kilobytes of its stderr and stray output, with its secrets masked."""
        return self.log.tail

    @property
    def connected(self) -> bool:
        return self._link is not None and self._link.usable

    def on_tools_changed(self, listener: Callable[[list[Tool]], None]) -> Callable[[], None]:
        """Tell `listener` each list that differs from the last, the first included. Returns a remover.

        It is called on the background loop before any call uses the new list, so it must not wait.
        """
        self._listeners.append(listener)
        return partial(self._listeners.remove, listener)

    async def open(self) -> list[Tool]:
        """Connect unless it is connected, and give its tools. Raises `ServerUnavailable`."""
        await loop.on_loop(self._current)
        return self.tools

    async def disconnect(self) -> None:
        """End the session and the server's processes, once no call needs them. The next use reconnects."""
        await loop.on_loop(self._drop)

    async def close(self) -> None:
        """Disconnect for good, and cut off any call in flight."""
        self._closed = True
        await self.disconnect()

    def disconnect_soon(self) -> None:
        """For a caller that cannot wait, such as the garbage collector."""
        if self.connected:
            loop.background().call_soon_threadsafe(lambda: loop.spawn(self._drop()))

    async def request(
        self, exchange: Exchange, request: Callable[[Link], Awaitable[T]], check: Callable[[], None]
    ) -> T:
        """For operations alone, since this is behind the gate. `check` may refuse just before sending."""

        async def attempt() -> T:
            link = await self._current()
            from ferrule.mcp.sending import SessionGone, send

            with suppress(SessionGone):
                return await send(link, exchange, check, request)
            try:
                return await send(await self._current(), exchange, check, request)
            except SessionGone as again:
                raise again.error from None

        return await loop.on_loop(attempt)

    async def _current(self) -> Link:
        self._forget_inherited()
        if self._closed:
            raise Unavailable(f"the connection to MCP server {self.server.name} has been closed")
        if self._link and self._link.usable:
            return self._link
        if self._connecting is None or self._connecting.done():
            self._connecting = loop.spawn(self._connect())
        return await asyncio.shield(self._connecting)

    async def _connect(self) -> Link:
        if self._failure and (left := self._retry_at - time.monotonic()) > 0:
            if left > MAX_WAIT_S:
                raise self._failure.with_traceback(None)
            await asyncio.sleep(left)
        try:
            link = await self._shake_hands()
        except ServerUnavailable as failure:
            # A login elsewhere cures the lack of one at once.
            self._failure = None if failure.needs_auth else failure
            self._delay = min(max(self._delay * 2, FIRST_DELAY_S), MAX_DELAY_S)
            self._retry_at = time.monotonic() + self._delay
            raise
        self._failure, self._delay, self._legacy = None, 0, link.legacy
        offered = link.client.server_capabilities
        self.capabilities = frozenset(name for name, value in offered if value is not None)
        self.instructions = link.client.instructions or ""
        self.protocol_version = link.client.protocol_version
        link.on_tools = partial(self._take_tools, link)
        self._take_tools(link)
        return link

    async def _shake_hands(self) -> Link:
        try:
            return await self._start(self.server, self._legacy)
        except ServerUnavailable as failure:
            link, transport = self._link, self.server.transport
            if isinstance(transport, Remote) and transport.guessed and link and link.status in _OTHER_TYPE:
                return await self._start_as_other_type(transport, failure)
            # Some older servers exit when the first request is not `initialize`.
            exited = link and link.process and link.process.problem
            if self._legacy or failure.code is not Code.COMMAND_START_FAILED or not exited:
                raise
        self.log.clear()
        return await self._start(self.server, True)

    async def _start_as_other_type(self, remote: Remote, first: ServerUnavailable) -> Link:
        other = replace(remote, type="sse" if remote.type == "http" else "http")
        try:
            return await self._start(replace(self.server, transport=other), self._legacy)
        except ServerUnavailable as second:
            raise (second if second.needs_auth else first) from None

    async def _start(self, server: Server, legacy: bool) -> Link:
        from ferrule.mcp.link import Link

        if self._closed:
            raise Unavailable(f"the connection to MCP server {self.server.name} has been closed")
        link = self._link = Link(server, self.log, self._account, self._login, legacy=legacy)
        self._links.add(link)
        await link.opened()
        return link

    def _take_tools(self, link: Link) -> None:
        if link is not self._link or link.tools == self.tools:
            return
        self.tools = link.tools
        for listener in list(self._listeners):
            try:
                listener(self.tools)
            except Exception:
                log.exception("a listener to the tools of %s failed", self.server.name)

    async def _drop(self) -> None:
        self._forget_inherited()
        for link in list(self._links):
            if link.exchanges and not self._closed:
                link.retire()
            else:
                await link.close()

    def _forget_inherited(self) -> None:
        """A forked child leaves its parent's session alone, and opens its own."""
        if self._link and self._link.loop is not asyncio.get_running_loop():
            self._link = self._connecting = None
            self._links.clear()
