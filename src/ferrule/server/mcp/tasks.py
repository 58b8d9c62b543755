"""Asking after detached work, from any process: the tasks of revision 2025-11-25, and the later extension."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from ferrule.core.errors import Conflict, InvalidCall, NotFound, RunCancelled
from ferrule.server.mcp import answers, content, protocol, waiting
from ferrule.server.mcp.protocol import Json, RpcError
from ferrule.server.mcp.request import ANSWER_WITHIN_S, MAX_MESSAGE, Request

LASTS_S = 24 * 3600
POLL_MS = 1000
CHECK_S = 2.0
"""How often a waiter looks whether the process that has the work is still there."""


def is_wanted(request: Request) -> bool:
    if request.method != "tools/call":
        return False
    if request.peer.stateless:
        return "tasks" in request.peer.offers
    return request.peer.revision == "2025-11-25" and type(request.params.get("task")) is dict


def created(request: Request, state: Json) -> Json:
    view = _view(request, state)
    return {"resultType": "task", **view} if request.peer.stateless else {"task": view}


async def get(request: Request) -> Json:
    state = await _named(request)
    if not request.peer.stateless:
        return _view(request, state)
    more = {"inputRequests": state["inputs"]} if state["status"] == "input_required" else {}
    return _view(request, state) | more | {name: state[name] for name in ("result", "error") if name in state}


async def result(request: Request) -> Json:
    state = await until(request, (await _named(request))["id"], lambda _: False)
    found, related = result_of(state), {"io.modelcontextprotocol/related-task": {"taskId": state["id"]}}
    return found | {"_meta": found.get("_meta", {}) | related}


async def update(request: Request) -> Json:
    state = await _named(request)
    answered = await answer(request, state)
    await until(request, state["id"], lambda now: not answered & now["inputs"].keys())
    return {}


async def cancel(request: Request) -> Json:
    state = await _named(request)
    if not is_over(state):
        await stop(request, state["id"])
        if state["run"] and (state["message"] or not _is_kept(request, state)):
            with suppress(Conflict):  # it has just finished
                await request.access.cancel(state["run"])  # or an approval could still set it going
        state = await until(request, state["id"], lambda _: False)
    elif not request.peer.stateless:
        raise RpcError(protocol.INVALID_PARAMS, f"the task is {state['status']} already")
    return {} if request.peer.stateless else _view(request, state)


async def store(request: Request, state: Json) -> None:
    note = {request.peer.key("task", state["id"]): state | {"updated": time.time()}}
    await request.gateway.board.post(note, LASTS_S)


async def stop(request: Request, id: str) -> None:
    await request.gateway.board.post({request.peer.key("stop", id): True}, ANSWER_WITHIN_S)


async def answer(request: Request, state: Json) -> set[str]:
    """Hands over the answers to what is being asked, and gives their keys. Others are ignored."""
    given, notes = protocol.object_in(request.params, "inputResponses"), {}
    for key in (keys := given.keys() & state["inputs"].keys()):
        try:
            checked = answers.checked(state["inputs"][key], given[key])
        except InvalidCall as error:
            raise RpcError(protocol.INVALID_PARAMS, f"inputResponses.{key}: {error}") from None
        notes[request.peer.key("answer", f"{state['id']}:{key}")] = checked
    if notes:
        await request.gateway.board.post(notes, ANSWER_WITHIN_S)
    return set(keys)


async def until(request: Request, id: str, wanted: Callable[[Json], Any]) -> Json:
    """Its state, once that is wanted or final."""

    def enough(state: Json) -> Any:
        return is_over(state) or wanted(state)

    while not enough(state := await state_of(request, id)):
        await request.gateway.board.awaited(request.peer.key("task", id), CHECK_S, enough)
    return state


async def state_of(request: Request, id: str, called: str = "taskId") -> Json:
    state: Json | None = request.gateway.board.get(request.peer.key("task", id)) if id.isalnum() else None
    if state is None:
        raise RpcError(protocol.INVALID_PARAMS, f"this {called} is unknown, or has expired")
    return state if is_over(state) or _is_kept(request, state) else state | await _taken_over(request, state)


def is_over(state: Json) -> bool:
    return state["status"] in ("completed", "failed", "cancelled")


def result_of(state: Json) -> Json:
    if "result" in state:
        return dict(state["result"])
    error = state.get("error") or {"code": protocol.INTERNAL, "message": "the call was cancelled"}
    raise RpcError(error["code"], error["message"], error.get("data"))


def _is_kept(request: Request, state: Json) -> bool:
    return request.gateway.runtime.journal.owners.alive(state["process"])


async def _taken_over(request: Request, state: Json) -> Json:
    """Its process has ended. The run is durable, so whichever process is asked next carries it on."""
    if not (state["run"] and state["call"]) or state["inputs"]:
        error = RpcError(protocol.INTERNAL, "the server stopped during this call; repeat it, which is safe")
        return {"status": "failed", "error": error.wire, "inputs": {}, "message": ""}
    access, (name, arguments) = request.access, state["call"]
    try:
        if pending := await access.approvals(state["run"]):
            return {"message": waiting.described(request, pending)}
        rejoined = access.call(name, arguments, rejoin=state["run"], detach=True)
        value = await asyncio.wait_for(rejoined, CHECK_S)
        found = content.tool_result(request.gateway.runtime.journal, value)
    except RunCancelled:
        return {"status": "cancelled", "message": ""}
    except Exception as error:
        with suppress(NotFound):
            if (await access.run(state["run"])).status in ("running", "waiting"):
                return {"message": ""}
        found = content.error_result(error)
    return {
        "status": "completed",
        "result": content.for_revision(found, request.peer.revision),
        "message": "",
    }


async def _named(request: Request) -> Json:
    if request.peer.stateless and "tasks" not in request.peer.offers:
        needed: Json = {"requiredCapabilities": {"extensions": {protocol.TASKS: {}}}}
        raise RpcError(protocol.NOT_OFFERED, "this needs the tasks extension", needed, status=400)
    return await state_of(request, protocol.text_in(request.params, "taskId"))


def _view(request: Request, state: Json) -> Json:
    unit, status = "Ms" if request.peer.stateless else "", state["status"]
    message = state["message"] or state.get("error", {}).get("message")
    if not request.peer.stateless and state.get("result", {}).get("isError"):
        said = " ".join(each.get("text", "") for each in state["result"].get("content", ()))
        status, message = "failed", said[:MAX_MESSAGE]
    return {
        "taskId": state["id"],
        "status": status,
        **({"statusMessage": message} if message else {}),
        "createdAt": _moment(state["created"]),
        "lastUpdatedAt": _moment(state["updated"]),
        f"ttl{unit}": LASTS_S * 1000,
        f"pollInterval{unit}": POLL_MS,
    }


def _moment(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
