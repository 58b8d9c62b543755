"""One request while it is being served. It is also the line on which its tool talks to the client."""

from __future__ import annotations

import json
import math
import os
import time
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ferrule.core.bridge import Latch
from ferrule.core.errors import InvalidCall, ToolFailed, Unavailable
from ferrule.core.secrets import scrub
from ferrule.gate.caller import LEVELS
from ferrule.journal.views import as_data
from ferrule.server.mcp import answers, protocol
from ferrule.server.mcp.peer import Peer, envelope_of
from ferrule.server.mcp.protocol import Json, notification

if TYPE_CHECKING:
    from ferrule.gate.call import Call
    from ferrule.server.mcp.gateway import Gateway
    from ferrule.server.mcp.listing import Listing

ANSWER_WITHIN_S = 600
MAX_MESSAGE = 2000
DEFAULT_LEVEL = "info"


class Request:
    emit: Callable[[bytes], None] | None
    """Sends a message ahead of the reply, from any thread. None once there is no way to."""
    run_id = ""
    call: tuple[str, Json] | None = None
    called: tuple[str, str] | None = None
    """The operation that it called, and how that ended."""
    waits = ""
    """What its call waits for, if that is a person."""
    abandoned = False
    """Its client has gone without cancelling. The call goes on, and repeating it picks up its result."""
    ended = False
    _done = -math.inf

    def __init__(
        self,
        gateway: Gateway,
        peer: Peer,
        message: Json,
        emit: Callable[[bytes], None] | None,
        headers: Mapping[bytes, bytes] | None = None,
    ) -> None:
        self.gateway, self.peer, self.message, self.emit, self.headers = gateway, peer, message, emit, headers
        self.id, self.method = message["id"], message["method"]
        self.params: Json = message.get("params") or {}
        self.meta = envelope_of(message)
        self.access = gateway.runtime.access(peer.principal)
        self.inputs: dict[str, Json] = {}
        """What its tool has asked of a stateless client, and is still waiting for."""
        self.moved = Latch()
        """Is set, and replaced, when `inputs` or `waits` changes."""
        self.started_at = time.time()
        self.keys: set[str] = set()

    @cached_property
    def task_id(self) -> str:
        return os.urandom(16).hex()

    @property
    def wants_progress(self) -> bool:
        return protocol.is_id(self.meta.get("progressToken"))

    async def listing(self, *, ask: bool = True) -> Listing:
        """With `ask`, it waits for the servers whose tools are still unknown."""
        return self.gateway.listings.of(await self.access.operations(ask=ask), self.peer.principal)

    def observe(self, call: Call) -> None:
        if not self.run_id:
            self.run_id = call.run_id

    def move(self) -> None:
        moved, self.moved = self.moved, Latch()
        moved.set()

    def offers(self, capability: str) -> bool:
        reachable = not self.ended and (self.peer.stateless or self.emit is not None)
        return reachable and capability in self.peer.offers

    def progress(self, done: float | None, total: float | None, message: str | None) -> None:
        """It must grow with each notice, whichever of the calls in a run it comes from."""
        if (emit := self.emit) is None or not self.wants_progress:
            return
        if done is None or not self._done < done < math.inf:
            done, total = max(self._done, 0) + 1, None
        self._done = done
        update = {"progressToken": self.meta["progressToken"], "progress": done}
        if total is not None and math.isfinite(total):
            update["total"] = total
        if message:
            update["message"] = scrub(message)[:MAX_MESSAGE]
        emit(notification("notifications/progress", update))

    def on_item(self, item: Any) -> None:
        """An upstream server's progress, an agent's step, or what a streaming tool yields."""
        data = as_data(self.gateway.runtime.journal, item)
        known = data if type(data) is dict else {}
        done, total = (known.get(name) for name in ("progress", "total"))
        if isinstance(done, int | float) and isinstance(total, int | float | None):
            return self.progress(done, total, str(known.get("message") or ""))
        message = known.get("message", data)
        self.progress(None, None, message if type(message) is str else json.dumps(data, ensure_ascii=False))

    def log(self, level: str, data: Any, logger: str) -> None:
        if self.peer.stateless:
            wanted = self.meta.get(protocol.LOG_LEVEL)
        else:
            wanted = self.gateway.board.get(self.peer.key("level", self.peer.session)) or DEFAULT_LEVEL
        if (emit := self.emit) and wanted in LEVELS[: LEVELS.index(level) + 1]:
            entry = {"level": level, "logger": logger, "data": as_data(self.gateway.runtime.journal, data)}
            emit(notification("notifications/message", entry))

    async def request(self, method: str, params: Json, key: str | None) -> Json:
        """The answer may reach any process, so it comes by way of the board."""
        asked = {"method": method, "params": params}
        answer = await (self._by_reply(asked, key) if self.peer.stateless else self._by_stream(asked))
        if answer is None and method == "elicitation/create":
            return {"action": "cancel"}
        if answer is None:
            raise Unavailable(f"the client did not answer {method} within {ANSWER_WITHIN_S} s")
        return answers.checked(asked, answer)

    async def _by_stream(self, asked: Json) -> Any:
        id = os.urandom(16).hex()
        if emit := self.emit:
            emit(protocol.encode({"jsonrpc": "2.0", "id": id, **asked}))
        response = None
        try:
            response = await self.gateway.board.awaited(self.peer.key("response", id), ANSWER_WITHIN_S)
        finally:
            if response is None and (emit := self.emit):  # or its user would fill in a form that nobody reads
                emit(notification("notifications/cancelled", {"requestId": id}))
        if response and "error" in response:
            raise ToolFailed(f"the client refused {asked['method']}: {json.dumps(response['error']):.300}")
        return response and response["result"]

    async def _by_reply(self, asked: Json, key: str | None) -> Any:
        """The call stays where it is while the client is asked, so nothing before the question repeats."""
        key = key or f"input-{len(self.keys) + 1}"
        if key in self.keys:
            key = f"{key}-{len(self.keys) + 1}"
        self.keys.add(key)
        if (early := (self.params.get("inputResponses") or {}).get(key)) is not None:
            try:
                return answers.checked(asked, early)
            except InvalidCall:
                pass  # it is asked for properly
        self.inputs[key] = asked
        self.move()
        try:
            note = self.peer.key("answer", f"{self.task_id}:{key}")
            return await self.gateway.board.awaited(note, ANSWER_WITHIN_S)
        finally:
            del self.inputs[key]
            self.move()
