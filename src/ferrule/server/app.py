"""The ASGI app: every request passes the guards, in the order of `_serve`, and then reaches its front."""

from __future__ import annotations

import asyncio
import logging
import time
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from typing import Self

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ferrule.companions.tokens import ID_LENGTH
from ferrule.core.bridge import Latch
from ferrule.core.errors import Unavailable
from ferrule.core.response import describe
from ferrule.gate.delivery import DELIVERY, Delivery
from ferrule.runtime.runtime import Runtime
from ferrule.runtime.server_settings import FRONTS, ServerSettings
from ferrule.runtime.switches import Switches
from ferrule.server.fronts import BUILDERS, nothing_here
from ferrule.server.guards.address import Addresses, preflight
from ferrule.server.guards.allowance import Allowance
from ferrule.server.guards.bearer import principal_of
from ferrule.server.guards.body import (
    UPLOADS,
    Disconnected,
    check_nesting,
    paced,
    read_body,
    replaying,
)
from ferrule.server.metrics import MEDIA_TYPE, Metrics
from ferrule.server.probes import PROBES, Probes
from ferrule.server.replies import Header, Refusal, send_bytes, send_json

log = logging.getLogger("ferrule")

METRICS = "/metrics"
_CUT_SHORT = "the server stopped while it was working on this request"


class App:
    """`async with App(runtime, settings)` builds the fronts that are on, and closes them afterwards."""

    def __init__(self, runtime: Runtime, settings: ServerSettings) -> None:
        self.runtime, self.settings = runtime, settings
        self.fronts: dict[str, ASGIApp] = {}
        self.stopping = Latch()
        """Set when shutdown begins, so that a stream which could go on for ever ends."""
        self._addresses = Addresses(settings)
        self._allowance = Allowance(settings)
        self._switches = Switches(runtime.journal.db, runtime.gate.project)
        self._probes = Probes(runtime.journal.db, self.stopping)
        self._metrics = Metrics(runtime)
        self._mounts = sorted(((path, name) for name, path in FRONTS.items()), reverse=True)
        self._opened = AsyncExitStack()

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as opened:
            for name in filter(self.settings.serves, FRONTS):
                built = BUILDERS[name].build(self.runtime, self.settings)
                managed = isinstance(built, AbstractAsyncContextManager)
                self.fronts[name] = await opened.enter_async_context(built) if managed else built  # type: ignore[arg-type, assignment]
            self._opened = opened.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        self.stopping.set()
        await self._opened.aclose()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope["path"] = scope["path"].rstrip("/") or "/"
        if path in PROBES:
            return await self._probes.answer(path, send)
        reply, began, delivery = _Reply(receive, send), time.monotonic(), Delivery(self.runtime.journal)
        DELIVERY.set(delivery)
        try:
            await self._serve(scope, reply.receive, reply, began)
        except Disconnected:
            pass
        except asyncio.CancelledError:
            if not self.stopping.is_set:
                raise
            reply.lose()
            if not reply.status:
                await Refusal(504, "outcome_unknown", _CUT_SHORT).send(reply.send)
        except Exception as error:
            refusal = _refusal_for(error, scope)
            if not reply.status:
                await refusal.send(reply.send)
        finally:
            await delivery.end(sent=bool(reply.sent))
        if reply.status:
            tenant = scope["principal"].tenant if "principal" in scope else None
            self._metrics.count(
                tenant, reply.front, reply.status, time.monotonic() - began, scope.get("called")
            )

    async def _serve(self, scope: Scope, receive: Receive, reply: _Reply, now: float) -> None:
        headers = scope["header"] = dict(scope["headers"])
        reply.headers = self._addresses.check(headers)
        if reply.headers and scope["method"] == "OPTIONS":
            return await send_json(reply.send, 200, {}, preflight(headers))
        app: ASGIApp
        if scope["path"] == METRICS:
            name, app, bearer, json = "metrics", self._send_metrics, True, False
        else:
            name = self._front_at(scope["path"], headers)
            app, bearer, json = self.fronts[name], BUILDERS[name].bearer, BUILDERS[name].json
        reply.front = name
        if bearer:
            scope["principal"] = principal_of(self.runtime, headers, name)
        # A derived token shares its parent's allowance, or minting would multiply it.
        caller = (
            scope["principal"].token[:ID_LENGTH] if bearer else f"{name} {(scope.get('client') or [''])[0]}"
        )
        share = self._allowance.enter(caller, now)
        try:
            if scope["path"] in UPLOADS and scope["method"] == "POST":
                return await app(scope, paced(receive, self.settings), reply.send)
            body = scope["body"] = await read_body(receive, headers, self.settings)
            if json:
                check_nesting(body, self.settings.max_nesting)
            scope["stopping"] = self.stopping
            await app(scope, replaying(body, receive), reply.send)
        finally:
            self._allowance.leave(share)

    def _front_at(self, path: str, headers: dict[bytes, bytes]) -> str:
        console = "console" in self.fronts
        if console and path == FRONTS["mcp"] and _is_browsing(headers) and self._is_on("console"):
            return "console"
        for mount, name in self._mounts:
            if path == mount or path.startswith(mount + "/") or (console and name == "console"):
                if not self._is_on(name):
                    raise Refusal(404, "front_off", f"the {name} front is switched off")
                return name
        raise Refusal(404, "not_found", nothing_here(self.settings))

    def _is_on(self, front: str) -> bool:
        return front in self.fronts and front not in self._switches.closed()

    async def _send_metrics(self, scope: Scope, receive: Receive, send: Send) -> None:
        principal = scope["principal"]
        if "admin" not in principal.scopes:
            raise Refusal(403, "denied", "metrics need a token with the admin scope")
        await send_bytes(send, 200, self._metrics.render(principal.tenant), MEDIA_TYPE)


class _Reply:
    __slots__ = ("_receive", "_send", "front", "headers", "sent", "status")

    def __init__(self, receive: Receive, send: Send) -> None:
        self._receive, self._send, self.status, self.front = receive, send, 0, "none"
        self.headers: list[Header] = []
        self.sent: bool | None = None
        """Whether the front's whole answer went to a client that was still there, once that is known."""

    def lose(self) -> None:
        self.sent = bool(self.sent)

    async def receive(self) -> Message:
        if (message := await self._receive())["type"] == "http.disconnect":
            self.lose()
        return message

    async def send(self, message: Message) -> None:
        if not self.status:
            self.status = message["status"]
            if self.headers:
                message = {**message, "headers": [*message.get("headers", ()), *self.headers]}
        elif self.sent is None and not message.get("more_body"):
            self.sent = True
        await self._send(message)


def _is_browsing(headers: dict[bytes, bytes]) -> bool:
    """A person following a link. No MCP client asks for HTML without a token or a body."""
    sent = b"authorization" in headers or b"content-type" in headers
    return not sent and b"text/html" in headers.get(b"accept", b"")


def _refusal_for(error: Exception, scope: Scope) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, Unavailable):
        log.warning("a request could not be served: %s", describe(error))
        return Refusal(503, "unavailable", "the server cannot reach its journal", (b"retry-after", b"1"))
    log.error("%s %r failed", scope["method"], scope["path"][:200], exc_info=error)
    return Refusal(500, "internal", "the server failed; its log has the cause")
