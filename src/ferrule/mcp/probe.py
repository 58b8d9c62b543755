"""Tests a server with a throwaway client, which leaves live connections alone."""

from __future__ import annotations

from dataclasses import dataclass, field

from ferrule.mcp.accounts import Account
from ferrule.mcp.connection import Connection
from ferrule.mcp.failures import Code, ServerUnavailable
from ferrule.mcp.log import ServerLog
from ferrule.mcp.servers import Remote, Server, Tool, Transport


@dataclass(frozen=True, kw_only=True)
class Probe:
    success: bool
    tools: list[Tool] = field(default_factory=list)
    capabilities: frozenset[str] = frozenset()
    protocol_version: str = ""
    code: Code | None = None
    error: str | None = None
    hint: str | None = None
    stderr: str = ""
    """The server's last output, with its secrets masked."""
    needs_auth: bool = False
    auth_method: str | None = None
    """With `needs_auth`: `oauth`, or `header` if the credentials that it was given were refused."""


async def probe(
    transport: Transport,
    *,
    name: str = "NAME",
    timeout_s: float = 30.0,
    account: Account | None = None,
    log: ServerLog | None = None,
) -> Probe:
    """Shake hands, list the tools and close. Stored tokens are used, but no login is started."""
    connection = Connection(Server(name, transport, connect_timeout_s=timeout_s), account=account)
    connection.log = log or connection.log
    try:
        tools = await connection.open()
    except ServerUnavailable as failure:
        method = "header" if isinstance(transport, Remote) and transport.has_credentials else "oauth"
        return Probe(
            success=False,
            code=failure.code,
            error=failure.problem,
            hint=failure.hint,
            stderr=failure.stderr,
            needs_auth=failure.needs_auth,
            auth_method=method if failure.needs_auth else None,
        )
    finally:
        await connection.close()
    return Probe(
        success=True,
        tools=tools,
        capabilities=connection.capabilities,
        protocol_version=connection.protocol_version,
        stderr=connection.stderr,
    )
