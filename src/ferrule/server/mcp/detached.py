"""Work that outlasts its request: it goes on in this process, and the board tells every other how it stands.

That is an MCP task. It is also how a stateless client is asked for input: the reply carries the questions,
and the request that brings the answers follows the same call instead of starting it again.
"""

from __future__ import annotations

import asyncio
import json
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from operator import countOf
from typing import Any

from ferrule.core.bridge import Latch, wait
from ferrule.core.errors import Unavailable
from ferrule.core.plain import digest
from ferrule.gate.delivery import DELIVERY, Delivery
from ferrule.server.mcp import protocol, tasks
from ferrule.server.mcp.protocol import Json, RpcError
from ferrule.server.mcp.request import Request

TASK_AFTER_S = 1.0
MAX_DETACHED = 256
"""For one token, in one process."""

Work = Callable[[Request], Coroutine[Any, Any, Json]]


def detachable(work: Work) -> Callable[[Request], Awaitable[Json]]:
    def serve(request: Request) -> Awaitable[Json]:
        if not request.peer.stateless:
            return _detach(request, work) if tasks.is_wanted(request) else work(request)
        protocol.object_in(request.params, "inputResponses")
        if request.params.get("requestState") is not None:
            return _follow(request)
        return _detach(request, work) if request.peer.offers else work(request)

    return serve


async def _detach(request: Request, work: Work) -> Json:
    gateway, as_task = request.gateway, tasks.is_wanted(request)
    token = request.peer.principal.token
    if len(gateway.detached) >= MAX_DETACHED and countOf(gateway.detached.values(), token) >= MAX_DETACHED:
        raise RpcError(protocol.INTERNAL, f"a token may have {MAX_DETACHED} tasks and open questions at once")
    ended, moved = Latch(), request.moved
    reply = DELIVERY.get()
    DELIVERY.set(delivery := Delivery(gateway.runtime.journal))  # its result may go by the board instead
    job = asyncio.create_task(work(request))
    job.add_done_callback(lambda _: ended.set())
    keeper = _Keeper(request, job, ended, delivery)
    try:
        if request.peer.stateless:
            await wait(ended, moved, timeout=TASK_AFTER_S if as_task else None)
            while not (job.done() or as_task or request.inputs):
                await wait(ended, request.moved)
            if job.done():
                if reply:
                    delivery.pass_to(reply)
                await delivery.end(sent=True)
                return job.result()
        state = await keeper.publish()
    except BaseException:
        job.cancel()
        await asyncio.wait([job])
        await delivery.end(sent=False)
        raise
    request.emit = None
    gateway.keep(keeper.keep(), token)
    if as_task and not (request.peer.stateless and state["inputs"]):
        return tasks.created(request, state)
    return _input_required(state) if state["inputs"] else await _next(request, state["id"], set())


class _Keeper:
    def __init__(self, request: Request, job: asyncio.Task[Json], ended: Latch, delivery: Delivery) -> None:
        self._request, self._job, self._ended, self._delivery = request, job, ended, delivery
        self._created = time.time()
        self._published: Json = {}

    async def keep(self) -> None:
        try:
            await self._until_over()
        finally:
            await self._delivery.end(sent=self._published["status"] in ("completed", "failed"))

    async def _until_over(self) -> None:
        request, job = self._request, self._job
        signals, cancel = (
            request.gateway.runtime.journal.db.signals,
            request.peer.key("stop", request.task_id),
        )
        try:
            with signals.listening():
                while not job.done():
                    if request.gateway.stopping.is_set:
                        request.abandoned = not request.inputs
                        return
                    signal, moved = signals.next, request.moved
                    with suppress(Unavailable):
                        if request.gateway.board.get(cancel):
                            break
                        await self.publish()
                    await wait(signal, moved, self._ended, request.gateway.stopping)
        finally:
            cut_off = job.cancel()
            await asyncio.wait([job])
        await self.publish(**({"status": "cancelled"} if cut_off or job.cancelled() else _outcome(job)))

    async def publish(self, **outcome: Any) -> Json:
        request = self._request
        state = {
            "id": request.task_id,
            "about": _about(request),
            "process": request.gateway.runtime.journal.owners.me,
            "run": request.run_id,
            "call": request.call if tasks.is_wanted(request) else None,
            "asked": len(request.keys),
            "created": self._created,
            "status": "input_required" if request.inputs else "working",
            "message": "" if outcome else request.waits,
            "inputs": dict(request.inputs),
            **outcome,
        }
        if state != self._published:
            await tasks.store(request, state)
            self._published = state
        return state | {"updated": time.time()}


def _outcome(job: asyncio.Task[Json]) -> Json:
    if (error := job.exception()) is None:
        return {"status": "completed", "result": job.result()}
    return {"status": "failed", "error": protocol.as_rpc_error(error).wire}


async def _follow(request: Request) -> Json:
    id, _, asked = protocol.text_in(request.params, "requestState").partition(".")
    state = await tasks.state_of(request, id if asked.isdigit() else "", "requestState")
    if state["about"] != _about(request):
        raise RpcError(protocol.INVALID_PARAMS, "this requestState belongs to another request")
    return await _next(request, state["id"], await tasks.answer(request, state))


async def _next(request: Request, id: str, answered: set[str]) -> Json:
    """The result, or the next questions."""
    try:
        state = await tasks.until(
            request, id, lambda now: now["inputs"] and not answered & now["inputs"].keys()
        )
    except asyncio.CancelledError:
        await tasks.stop(request, id)
        raise
    return tasks.result_of(state) if tasks.is_over(state) else _input_required(state)


def _input_required(state: Json) -> Json:
    round = f"{state['id']}.{state['asked']}"
    return {"resultType": "input_required", "inputRequests": state["inputs"], "requestState": round}


def _about(request: Request) -> str:
    params = request.params
    about = [request.method, params.get("name"), params.get("uri"), params.get("arguments") or {}]
    return digest(json.dumps(about, sort_keys=True))
