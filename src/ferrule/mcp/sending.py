"""Sends one request over a link, and says truthfully what became of it."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

import anyio
import mcp_types as types
from mcp.client.oauth import OAuthError
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from ferrule.core.errors import FerruleError
from ferrule.mcp import diagnosis
from ferrule.mcp.exchange import EXCHANGE, Exchange
from ferrule.mcp.failures import CallTimedOut, ConnectionLost, ToolError, Unanswered, quoted
from ferrule.mcp.link import Link

T = TypeVar("T")


class SessionGone(Exception):
    """The server no longer knows the session and did nothing, so a new one may send the request again."""

    def __init__(self, error: FerruleError) -> None:
        self.error = error


async def send(
    link: Link, exchange: Exchange, check: Callable[[], None], request: Callable[[Link], Awaitable[T]]
) -> T:
    """`check` may refuse the request, once the server's tools are known to be current."""
    exchange.accepted, exchange.status = False, None
    link.exchanges[exchange] = None
    try:
        with anyio.CancelScope() as exchange.scope:
            exchange.restart_clock()
            await link.refresh_tools()
            check()
            exchange.sent = True
            if exchange.abandoned:
                raise asyncio.CancelledError
            EXCHANGE.set(exchange)
            return await request(link)
    except FerruleError:
        raise
    except Exception as error:
        raise _meaning(link, exchange, diagnosis.innermost(error)) from None
    finally:
        EXCHANGE.set(None)
        del link.exchanges[exchange]
        for question in exchange.questions:
            question.cancel()
        if not link.usable:
            link.retire()
    late = f"{exchange.label} got no answer from MCP server {link.server.name} in {exchange.timeout_s:g} s"
    raise (Unanswered if exchange.once and exchange.sent else CallTimedOut)(late)


def _meaning(link: Link, exchange: Exchange, error: BaseException) -> Exception:
    status = 0 if exchange.accepted else exchange.status or 0
    lost = isinstance(error, ConnectionClosedError) or getattr(error, "code", 0) == types.CONNECTION_CLOSED
    lost &= not _is_servers_own(error)
    forgotten = isinstance(error, SessionNotFoundError) and not exchange.accepted
    if lost or forgotten or status >= 400:
        link.retire()
    turned_away = 300 <= status < 500 or diagnosis.never_left(error) or isinstance(error, OAuthError)
    if not exchange.sent or (turned_away and not exchange.accepted):
        exchange.sent = False
        if status == 400 and _is_servers_own(error):
            return _tool_error(link, exchange, error)
        refusal = link.unavailable(error, exchange)
        return SessionGone(refusal) if forgotten else refusal
    if status < 500 and _is_servers_own(error):
        return _tool_error(link, exchange, error)
    why = (link.process and link.process.problem) or link.unavailable(error, exchange).problem
    what = "lost the connection to" if lost else "got no usable answer from"
    message = f"{exchange.label} {what} MCP server {link.server.name}: {why}{quoted(link.log.tail)}"
    return (Unanswered if exchange.once else ConnectionLost)(message)


def _is_servers_own(error: BaseException) -> bool:
    """The SDK's code for a closed connection, -32000, is also the one that servers use for any error."""
    if type(error) is ConnectionClosedError or not isinstance(error, MCPError) or diagnosis.is_garbled(error):
        return False
    return not error.message.startswith(("SSE stream", "HTTP request failed", "Connection closed"))


def _tool_error(link: Link, exchange: Exchange, error: BaseException) -> ToolError:
    assert isinstance(error, MCPError)
    message = f"{exchange.label} failed: {error.message} (error {error.code})"
    if error.code == types.URL_ELICITATION_REQUIRED:
        message += f"; a person has to visit an address first: {error.data}"
    return ToolError(link.log.masked(message))
