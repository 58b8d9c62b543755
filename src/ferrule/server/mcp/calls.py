"""Tools: listing them, and calling one through the gate."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from ferrule.core.errors import NotFound, fault_of
from ferrule.core.operation import Operation
from ferrule.core.tracing import continue_trace
from ferrule.gate.caller import LINE, NotOffered
from ferrule.gate.inbox import Waiting
from ferrule.runtime.access.aliases import meanings
from ferrule.server.asked import key_in
from ferrule.server.mcp import content, headers, protocol, tasks, waiting
from ferrule.server.mcp.protocol import Encoded, Json, RpcError
from ferrule.server.mcp.request import Request

PATIENCE_S = 10.0
"""How long a call waits for a person, if its client shows progress."""
KEY = "Idempotency-Key"


async def list_tools(request: Request) -> Json:
    return Encoded("tools", (await request.listing()).tools(request.peer))


async def call_tool(request: Request) -> Json:
    operation = await _find(request, protocol.text_in(request.params, "name"))
    arguments = protocol.object_in(request.params, "arguments")
    if request.peer.stateless and request.headers and headers.mirrors(operation):
        headers.check_parameters(operation.signature.input_schema, arguments, request.headers)
    try:
        result = content.tool_result(
            request.gateway.runtime.journal, await perform(request, operation, arguments)
        )
    except RpcError:
        raise
    except Waiting as waits:
        result = waiting.result(request, waits)
    except Exception as error:
        result = content.error_result(error)
    return content.for_revision(result, request.peer.revision)


async def perform(request: Request, operation: Operation, arguments: Json) -> Any:
    """Prompts and resources that are operations come this way too."""
    if request.meta and type(parent := request.meta.get("traceparent")) is str:
        continue_trace({"traceparent": parent})
    LINE.set(request)
    request.called, request.call = (operation.name, "ok"), (operation.name, arguments)
    try:
        return await request.access.call(
            operation,
            arguments,
            key=_key_of(request),
            patience_s=_patience_of(request),
            observer=request.observe,
            on_item=request.on_item if request.wants_progress else None,
            on_wait=lambda waits: waiting.announce(request, waits),
            detach=lambda: request.abandoned,
        )
    except Exception as error:
        request.called = operation.name, "waiting" if isinstance(error, Waiting) else fault_of(error).value
        if isinstance(error, NotOffered) and request.peer.stateless and error.capability:
            needed: Json = {"requiredCapabilities": {error.capability: {}}}
            raise RpcError(protocol.NOT_OFFERED, str(error), needed, status=400) from None
        raise
    finally:
        request.ended = True


async def _find(request: Request, name: str) -> Operation:
    """By its listed name, its own dotted name, or an alias."""
    gateway, mode = request.gateway, request.peer.principal.mode
    if known := gateway.listings.hinted(request.peer.principal, name):
        with suppress(NotFound):
            return await request.access.find(known)
    if "." not in name:
        # A server that has yet to answer must not hold up a call to another's tool.
        if name not in (listing := await request.listing(ask=False)).named:
            listing = await request.listing()
        if found := listing.named.get(name):
            return found
        if len(meant := listing.meant_by(name)) > 1:
            choices = " or ".join(listed for listed, each in listing.named.items() if each in meant)
            raise RpcError(protocol.INVALID_PARAMS, f"{name[:200]} could be {choices}; list the tools again")
        if not meant and not any(meanings(name)):
            raise RpcError(protocol.INVALID_PARAMS, listing.not_found(name))
        name = meant[0].name if meant else name
    operation = await request.access.find(name)
    if not gateway.listings.admits(operation, mode):
        raise NotFound(f"there is no tool named {name[:200]} here; it is served at /mcp")
    return operation


def _key_of(request: Request) -> str | None:
    in_meta = request.meta.get(KEY, request.meta.get(KEY.lower()))
    if (key := key_in(request.headers) if request.headers else None) is None:
        if not isinstance(in_meta, str | None):
            raise RpcError(protocol.INVALID_PARAMS, f"_meta.{KEY} must be a string")
        return in_meta
    if in_meta not in (None, key):
        raise RpcError(protocol.INVALID_PARAMS, f"the {KEY} header and _meta.{KEY} differ; send one")
    return key


def _patience_of(request: Request) -> float:
    if tasks.is_wanted(request):
        return tasks.LASTS_S
    brief = request.gateway.settings.patience_s
    return max(brief, PATIENCE_S) if request.wants_progress and brief else brief
