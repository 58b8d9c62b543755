"""Every method that the front answers, and the revisions that have it."""

from __future__ import annotations

from collections.abc import Awaitable, Callable

from ferrule.gate.caller import LEVELS
from ferrule.server.mcp import calls, changes, prompts, protocol, resources, tasks
from ferrule.server.mcp.detached import detachable
from ferrule.server.mcp.protocol import Json, RpcError
from ferrule.server.mcp.request import Request

Method = Callable[[Request], Awaitable[Json]]

INSTRUCTIONS = (
    "Every call is checked against policy and recorded. If a result says that a call waits for a person, "
    "pass the command on to your user, and repeat the call once they have decided. Never decide yourself."
)
_CAPABILITIES: Json = {
    "tools": {"listChanged": True},
    "prompts": {"listChanged": True},
    "resources": {"listChanged": True, "subscribe": True},
    "completions": {},
    "logging": {},
}
_TASKS: Json = {"tasks": {"cancel": {}, "requests": {"tools": {"call": {}}}}}


async def initialize(request: Request) -> Json:
    revision = request.peer.revision
    return {
        "protocolVersion": revision,
        "capabilities": _CAPABILITIES | (_TASKS if revision == "2025-11-25" else {}),
        "serverInfo": protocol.SERVER,
        "instructions": INSTRUCTIONS,
    }


async def discover(request: Request) -> Json:
    return {
        "supportedVersions": list(protocol.STATELESS_REVISIONS),
        "capabilities": _CAPABILITIES | {"extensions": {protocol.TASKS: {}}},
        "instructions": INSTRUCTIONS,
    }


async def ping(request: Request) -> Json:
    return {}


async def set_level(request: Request) -> Json:
    if (level := request.params.get("level")) not in LEVELS:
        raise RpcError(protocol.INVALID_PARAMS, f"params.level must be one of {', '.join(LEVELS)}")
    note = {request.peer.key("level", request.peer.session): level}
    await request.gateway.board.post(note, changes.SESSION_LASTS_S)
    return {}


def _cacheable(method: Method) -> Method:
    """Stateless clients must be told how long an answer keeps. Rights can be taken away at any moment."""

    async def serve(request: Request) -> Json:
        if "resultType" not in (result := await method(request)):
            result.update(ttlMs=0, cacheScope="private")
        return result

    return serve


def _whole(method: Method) -> Method:
    """Many clients read only the first page, so a list is one page, and no cursor can be one of ours."""

    def serve(request: Request) -> Awaitable[Json]:
        if request.params.get("cursor") not in (None, ""):
            raise RpcError(
                protocol.INVALID_PARAMS, "this cursor is unknown; ask without one for the whole list"
            )
        return method(request)

    return serve


_READS: dict[str, Method] = {
    "tools/list": _whole(calls.list_tools),
    "prompts/list": _whole(prompts.list_prompts),
    "resources/list": _whole(resources.list_resources),
    "resources/templates/list": _whole(resources.list_templates),
    "resources/read": detachable(resources.read_resource),
}
_SHARED: dict[str, Method] = {
    "tools/call": detachable(calls.call_tool),
    "prompts/get": detachable(prompts.get_prompt),
    "completion/complete": prompts.complete,
    "tasks/get": tasks.get,
    "tasks/cancel": tasks.cancel,
}
AFTER_HANDSHAKE: dict[str, Method] = {
    **_READS,
    **_SHARED,
    "initialize": initialize,
    "ping": ping,
    "logging/setLevel": set_level,
    "resources/subscribe": changes.subscribe,
    "resources/unsubscribe": changes.subscribe,
    "tasks/result": tasks.result,
}
STATELESS: dict[str, Method] = {
    **{name: _cacheable(method) for name, method in {**_READS, "server/discover": discover}.items()},
    **_SHARED,
    "subscriptions/listen": changes.listen,
    "tasks/update": tasks.update,
}
