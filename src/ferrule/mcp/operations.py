"""A server's tools, resources and prompts as operations."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from ferrule.catalog.python import operations_of
from ferrule.catalog.schema_signature import SchemaSignature, revealed
from ferrule.core.errors import Denied, NotFound, Unavailable
from ferrule.core.operation import Effect, Operation
from ferrule.core.plain import digest
from ferrule.core.tracing import carrier, tracing
from ferrule.gate.ambient import current_call
from ferrule.gate.call import Call
from ferrule.gate.caller import LINE
from ferrule.mcp.connection import Connection
from ferrule.mcp.content import as_given, contents_of, text_of, value_of, whole
from ferrule.mcp.elicitation import elicit
from ferrule.mcp.exchange import Exchange
from ferrule.mcp.failures import ToolError
from ferrule.mcp.servers import Server, Tool

if TYPE_CHECKING:
    from ferrule.mcp.link import Link

T = TypeVar("T")

RELAYING_FRONTS = ("mcp", "mcp-agent")

Withhold: TypeAlias = Callable[[Tool], str | None]
"""Given a definition, says why that tool may not be used ("it is switched off"), or None if it may."""
OnProgress: TypeAlias = Callable[[dict[str, Any]], None]
"""Is given `{tool, progress, total, message}`, on the caller's loop."""


def operations_for(
    connection: Connection,
    tools: Iterable[Tool],
    *,
    withhold: Withhold | None = None,
    on_progress: OnProgress | None = None,
) -> list[Operation]:
    """One operation, `server.tool`, for each definition. Nothing is started here: the first call connects.

    Args:
        withhold: Is asked before each call, with the definition that the server has by then, on the
            background loop. So an operation that is kept cannot reach a tool that has changed since.
    """
    server = connection.server
    return [
        Operation(
            name=f"{server.name}.{tool['name']}",
            handler=partial(_call_tool, connection, tool, withhold, on_progress),
            signature=SchemaSignature(tool.get("inputSchema") or {"type": "object"}),
            description=tool.get("description") or tool.get("title") or "",
            server=server.name,
            definition=tool,
            source=f"the MCP server {server.name}",
            **facts_of(server, tool),
        )
        for tool in tools
    ]


def facts_of(server: Server, tool: Tool) -> dict[str, Any]:
    """A tool's `effect`, whether it is `destructive`, and whether it needs `approval`."""
    hints = tool.get("annotations") or {}
    reads = hints.get("readOnlyHint") is True
    destructive = not reads and hints.get("destructiveHint") is not False
    effect = Effect.READ if reads else Effect.IDEMPOTENT if hints.get("idempotentHint") else Effect.ONCE
    return {
        "effect": effect if server.trusted else Effect.ONCE,
        "destructive": destructive,
        "approval": server.ask == "all" or (server.ask == "destructive" and destructive),
    }


def reading_operations(connection: Connection) -> list[Operation]:
    """The operations on resources and prompts that an open connection offers, unless a tool has the name."""
    server, taken = connection.server, {tool["name"] for tool in connection.tools}
    readers = {"resources": _Resources, "prompts": _Prompts}
    return [
        replace(each, effect=Effect.READ, server=server.name, approval=server.ask == "all", owner=None)
        for capability, reader in readers.items()
        if capability in connection.capabilities
        for each in operations_of(reader(connection), server.name)
        if each.name.rpartition(".")[2] not in taken
    ]


async def _call_tool(
    connection: Connection,
    tool: Tool,
    withhold: Withhold | None,
    on_progress: OnProgress | None,
    /,
    **arguments: Any,
) -> Any:
    server, name = connection.server, tool["name"]

    def check() -> None:
        now = next((each for each in connection.tools if each["name"] == name), None)
        if now is None:
            raise NotFound(f"MCP server {server.name} no longer has the tool {name}")
        if withhold and (reason := withhold(now)):
            raise Denied(f"{server.name}.{name} was not called: {reason}")
        if now is not tool and facts_of(server, now) != facts_of(server, tool):
            raise Unavailable(f"{server.name}.{name} was not called: its annotations have just changed")

    call = current_call()
    exchange = _exchange(connection, call)
    if listeners := [each for each in (on_progress, call.on_item) if each]:
        exchange.progress = partial(_report, asyncio.get_running_loop(), listeners, call.name)

    # The same on every attempt, for a server that can use it. Digested, since the key names the tenant.
    reads = call.operation.effect is Effect.READ
    meta: Any = None if reads else {"Idempotency-Key": digest(call.idempotency_key)}
    meta = carrier() | (meta or {}) or None

    def request(link: Link) -> Awaitable[Any]:
        if link.process and not exchange.progress and not tracing():
            from ferrule.mcp.direct import call_directly

            return call_directly(link, name, revealed(arguments), meta)
        return link.client.call_tool(name, revealed(arguments), None, exchange.progress, meta=meta)

    try:
        result = await connection.request(exchange, request, check)
    except asyncio.CancelledError:
        exchange.abandoned = True
        call.dispatched = exchange.sent  # a call that never left has no unknown outcome
        raise
    relayed = call.parent is None and call.principal.front in RELAYING_FRONTS
    if not result.is_error:
        return whole(result) if relayed else value_of(result.content, result.structured_content)
    why = text_of(value_of(result.content, result.structured_content)) or "no reason was given"
    error = ToolError(connection.log.masked(f"{call.name} failed: {why}"))
    if relayed and result.content and connection.log.masked(written := text_of(as_given(result))) == written:
        error.result = as_given(result)
    raise error


def _exchange(connection: Connection, call: Call) -> Exchange:
    return Exchange(
        label=call.name,
        timeout_s=connection.server.timeout_s,
        once=call.operation.effect is Effect.ONCE,
        tenant=call.principal.tenant,
        ask=partial(elicit, call),
        line=LINE.get(),
    )


async def _report(
    caller: asyncio.AbstractEventLoop,
    listeners: list[OnProgress],
    tool: str,
    progress: float,
    total: float | None,
    message: str | None,
) -> None:
    update = {"tool": tool, "progress": progress, "total": total, "message": message}
    for listener in listeners:
        with suppress(RuntimeError):  # the caller's loop has closed
            caller.call_soon_threadsafe(listener, update)


class _Reader:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def _send(self, request: Callable[[Link], Awaitable[T]]) -> Awaitable[T]:
        return self._connection.request(_exchange(self._connection, current_call()), request, lambda: None)

    def _listed(self, key: str) -> Awaitable[list[dict[str, Any]]]:
        from ferrule.mcp.link import all_pages

        return self._send(lambda link: all_pages(getattr(link.client, f"list_{key}"), key))


class _Resources(_Reader):
    async def list_resources(self) -> list[dict[str, Any]]:
        """The server's resources, each with a `uri`, and its templates, each with a `uriTemplate`."""
        fixed = await self._listed("resources")
        with suppress(ToolError):  # many servers have no templates, and say so with an error
            fixed += await self._listed("resource_templates")
        return fixed

    async def read_resource(self, uri: str) -> str:
        """A resource's text. Binary content is in the result's `.media`."""
        return contents_of((await self._send(lambda link: link.client.read_resource(uri))).contents)


class _Prompts(_Reader):
    async def list_prompts(self) -> list[dict[str, Any]]:
        """The server's prompts, each with its `name` and `arguments`."""
        return await self._listed("prompts")

    async def get_prompt(self, name: str, arguments: dict[str, str] | None = None) -> list[dict[str, Any]]:
        """A prompt's messages, each with its `role` and `content`."""
        prompt = await self._send(lambda link: link.client.get_prompt(name, arguments))
        return [{"role": each.role, "content": value_of([each.content])} for each in prompt.messages]
