"""Takes each message, whichever way it came, to what answers it."""

from __future__ import annotations

import asyncio
import contextvars
import math
import time
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from ferrule.core.bridge import Latch
from ferrule.core.errors import Unavailable
from ferrule.runtime.runtime import Runtime
from ferrule.runtime.server_settings import ServerSettings
from ferrule.server.mcp import methods, protocol
from ferrule.server.mcp.listing import Listings
from ferrule.server.mcp.peer import Peer
from ferrule.server.mcp.protocol import Json, Reply, RpcError
from ferrule.server.mcp.request import ANSWER_WITHIN_S, Request
from ferrule.store.board import Board

CANCEL_LASTS_S = 30
HEED_AFTER_S = 0.25
"""On a busy server every request is a little slow, and should not pay for it with a look at the board."""


class Gateway:
    def __init__(self, runtime: Runtime, settings: ServerSettings, profile: str | None) -> None:
        self.runtime, self.settings = runtime, settings
        self.board = Board(runtime.journal.db, runtime.journal.vault)
        self.listings = Listings(profile)
        self.stopping = Latch()
        self.detached: dict[asyncio.Task[None], str] = {}
        """With the id of the token whose work it is."""
        self._serving: dict[asyncio.Task[Reply], Request] = {}

    def start(self, request: Request) -> asyncio.Task[Reply]:
        """A request that is cancelled gets no reply."""
        task = asyncio.create_task(self._answer(request))
        self._serving[task] = request
        task.add_done_callback(self._serving.pop)
        return task

    async def _answer(self, request: Request) -> Reply:
        stateless = request.peer.stateless
        try:
            if (
                method := (methods.STATELESS if stateless else methods.AFTER_HANDSHAKE).get(request.method)
            ) is None:
                unknown = f"there is no method {request.method[:100]} in revision {request.peer.revision}"
                raise RpcError(protocol.NO_METHOD, unknown, status=404 if stateless else 200)
            result = await method(request)
            if stateless:
                result.setdefault("resultType", "complete")
                result["_meta"] = {**result.get("_meta", {}), protocol.SERVER_INFO: protocol.SERVER}
            return protocol.success(request.id, result)
        except Exception as error:
            return protocol.failure(request.message, protocol.as_rpc_error(error))
        finally:
            request.emit = None

    async def take(self, peer: Peer, message: Json) -> None:
        """A notification, or the response to a request of ours."""
        if "method" not in message:
            if type(id := message.get("id")) is str and id.isalnum():
                await self.board.post({peer.key("response", id): message}, ANSWER_WITHIN_S)
        elif message["method"] == "notifications/cancelled":
            await self._cancel(peer, (message.get("params") or {}).get("requestId"))

    async def _cancel(self, peer: Peer, id: Any) -> None:
        """With no session, two clients that share a token may share an id too; then neither is cancelled."""
        if not protocol.is_id(id):
            return
        key = _cancel_key(peer, id)
        found = [
            task
            for task, each in self._serving.items()
            if each.id == id and _cancel_key(each.peer, id) == key
        ]
        if len(found) == 1:
            found[0].cancel()
        elif not found and peer.session:
            await self.board.post({key: time.time()}, CANCEL_LASTS_S)

    async def heed_cancel(self, request: Request, task: asyncio.Task[Reply]) -> None:
        """For a slow request, whose cancellation may reach another process."""
        if request.peer.session:
            await asyncio.sleep(HEED_AFTER_S)
            key = _cancel_key(request.peer, request.id)
            with suppress(Unavailable):
                await self.board.awaited(key, math.inf, lambda at: at >= request.started_at)
                task.cancel()

    def keep(self, work: Coroutine[Any, Any, None], token: str) -> None:
        task = asyncio.create_task(work, context=contextvars.Context())
        self.detached[task] = token
        task.add_done_callback(self.detached.pop)

    async def close(self) -> None:
        """Detached work is left to the runtime, which gives it its grace and can resume it."""
        self.stopping.set()
        if self.detached:
            await asyncio.wait(list(self.detached))


def _cancel_key(peer: Peer, id: Any) -> str:
    return peer.key("cancel", f"{peer.session}:{id!a}")
