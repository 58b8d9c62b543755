"""MCP for the one local client that started this process. It may use tools, and never administers."""

from __future__ import annotations

import asyncio
import re
import signal
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from ferrule.companions import companions
from ferrule.core.principal import Principal
from ferrule.gate.delivery import DELIVERY, Delivery
from ferrule.runtime.periodic_mining import keep_mining
from ferrule.runtime.runtime import Runtime
from ferrule.server.guards.body import check_nesting
from ferrule.server.mcp import peer, protocol
from ferrule.server.mcp.changes import Watch
from ferrule.server.mcp.gateway import Gateway
from ferrule.server.mcp.peer import Peer
from ferrule.server.mcp.pipes import Pipes
from ferrule.server.mcp.protocol import Json, Reply, RpcError
from ferrule.server.mcp.request import Request
from ferrule.server.replies import Refusal

_ID = re.compile(rb'"id"\s*:\s*(-?\d{1,18}|"[\w.:-]{1,100}")')


async def serve_stdio(runtime: Runtime, pipes: Pipes, companion: str | None = None) -> None:
    """Until stdin ends, or a signal. What has been asked by then has the grace period to finish."""
    loop, ended = asyncio.get_running_loop(), asyncio.Event()
    settings = runtime.project.server
    name = "" if companion is None else companions.get(runtime.journal.db, runtime.tenant, companion).name
    principal = Principal(tenant=runtime.tenant, companion=name, front="mcp")
    await runtime.load()
    runtime.carry_on()
    runtime.background.attend(keep_mining(runtime))
    session = _Session(Gateway(runtime, settings, None), pipes, runtime.access(principal).principal)
    with suppress(NotImplementedError):  # Windows
        for number in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(number, ended.set)

    def take(line: bytes) -> None:
        loop.call_soon_threadsafe(session.take, line)

    def end() -> None:
        loop.call_soon_threadsafe(ended.set)

    pipes.read(settings.max_body_bytes, take, end)
    await ended.wait()
    deadline = loop.time() + settings.grace_s
    await session.close(settings.grace_s)
    await runtime.aclose(max(0, deadline - loop.time()))


class _Session:
    def __init__(self, gateway: Gateway, pipes: Pipes, principal: Principal) -> None:
        self._gateway, self._send, self._principal = gateway, pipes.send, principal
        self._flush, self._peer = pipes.flush, Peer(principal)
        self._tasks: set[asyncio.Task[None]] = set()
        self._open = 0
        self._watching = False

    def take(self, line: bytes) -> None:
        """Requests start here, in order, so that a cancellation on the next line finds its own."""
        try:
            body = self._parsed(line)
            messages = protocol.batch(body) if type(body) is list else [body]
        except RpcError as error:
            return self._send(protocol.failure({"id": _id_in(line)}, error).body)
        DELIVERY.set(delivery := Delivery(self._gateway.runtime.journal))
        replies = [reply for message in messages if (reply := self._start(message))]
        if replies:
            self._keep(self._reply(replies, delivery, batch=type(body) is list))

    async def close(self, grace_s: float) -> None:
        self._gateway.stopping.set()
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=grace_s)
        await self._gateway.close()

    def _parsed(self, line: bytes) -> Any:
        settings = self._gateway.settings
        if len(line) > settings.max_body_bytes:
            large = f"the message is larger than {settings.max_body_bytes:,} bytes (max_body_bytes)"
            raise RpcError(protocol.INVALID_REQUEST, large)
        try:
            check_nesting(line, settings.max_nesting)
        except Refusal as deep:
            raise RpcError(protocol.INVALID_REQUEST, str(deep)) from None
        return protocol.parse(line)

    def _start(self, message: Json) -> asyncio.Task[Reply] | Reply | None:
        try:
            protocol.check(message)
            if "id" not in message or "method" not in message:
                self._keep(self._gateway.take(self._peer, message))
                return None
            if self._open >= (limit := self._gateway.settings.concurrency):
                raise RpcError(
                    protocol.INTERNAL, f"{limit} requests are in progress (concurrency); try again"
                )
            task = self._gateway.start(Request(self._gateway, self._peer_of(message), message, self._send))
        except RpcError as error:
            return protocol.failure(message, error)
        self._open += 1
        task.add_done_callback(self._closed)
        return task

    def _closed(self, _: object) -> None:
        self._open -= 1

    def _peer_of(self, message: Json) -> Peer:
        if protocol.REVISION in (envelope := peer.envelope_of(message)):
            return peer.stateless(self._principal, envelope)
        if message["method"] == "initialize":
            self._peer = peer.greeted(self._principal, message.get("params") or {})
        elif self._peer.session and not self._watching:
            self._watching = True
            self._keep(self._watch())
        return self._peer

    async def _watch(self) -> None:
        watch = Watch(self._gateway, self._peer)
        await watch.begin()
        await watch.report(lambda *told: self._send(protocol.notification(*told)))

    async def _reply(
        self, replies: list[asyncio.Task[Reply] | Reply], delivery: Delivery, *, batch: bool
    ) -> None:
        if tasks := [each for each in replies if not isinstance(each, Reply)]:
            await asyncio.wait(tasks)
        given = [
            each if isinstance(each, Reply) else not each.cancelled() and each.result() for each in replies
        ]
        if bodies := [each.body for each in given if each]:
            self._send(b"[%b]" % b",".join(bodies) if batch else bodies[0])
        await delivery.end(sent=not delivery.keys or await self._flush())

    def _keep(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)


def _id_in(line: bytes) -> Any:
    """Of a request that cannot be read, so that its client does not wait for ever. Only ahead of `params`."""
    found = _ID.search(line[:300].partition(b'"params"')[0])
    with suppress(RpcError):
        return found and protocol.parse(found[1])
    return None
