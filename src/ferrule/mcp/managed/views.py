"""Managed servers as people and programs are shown them, with no secret."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any, Literal

from ferrule.journal.views import moment
from ferrule.mcp.configs.placeholders import variables_in
from ferrule.mcp.managed import masking, pins, variables
from ferrule.mcp.managed.records import Managed, Outcome, State
from ferrule.mcp.managed.table import Table
from ferrule.mcp.operations import facts_of
from ferrule.mcp.servers import Ask, Server, Tool


@dataclass(frozen=True, slots=True, kw_only=True)
class ServerTool:
    name: str
    description: str
    status: Literal["on", "off", "new", "changed"]
    """A `new` or `changed` one is held back, and is shown as it was last accepted, if ever."""
    effect: str
    approval: bool
    destructive: bool
    input_schema: dict[str, Any] | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Attempt:
    success: bool
    at: datetime
    code: str | None
    error: str | None
    hint: str | None
    stderr: str
    needs_auth: bool
    auth_method: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class TestResult(Attempt):
    name: str
    tools: tuple[ServerTool, ...]
    warnings: tuple[str, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class ServerInfo:
    name: str
    description: str
    state: State
    enabled: bool
    transport: dict[str, Any]
    source: str | None
    trusted: bool
    ask: Ask
    variables: dict[str, bool]
    """Those that it refers to, and whether each is allowed."""
    timeout_s: float
    connect_timeout_s: float
    tools: tuple[ServerTool, ...]
    last_test_status: Literal["ok", "failed"] | None
    last_test: Attempt | None
    failure: Attempt | None
    """Of the last attempt to connect, if that failed."""
    last_connected: datetime | None
    created_at: datetime
    updated_at: datetime
    warnings: tuple[str, ...]


def server_view(table: Table, record: Managed) -> ServerInfo:
    transport, test = table.launch_of(record).transport, record.last_test
    server = record.server(transport)
    tools = tuple(_tool_view(record, server, each) for each in record.listed or ())
    held = [f"{record.name}.{each.name}" for each in tools if each.status in ("new", "changed")]
    warnings = (variables.advice(record, transport), pins.advice(record, held))
    return ServerInfo(
        name=record.name,
        description=record.description,
        state=record.state,
        enabled=record.state != "off",
        transport=masking.shown(transport),
        source=record.source,
        trusted=record.trusted,
        ask=record.ask,
        variables={name: name in record.allowed for name in variables_in(transport)},
        timeout_s=server.timeout_s,
        connect_timeout_s=server.connect_timeout_s,
        tools=tools,
        last_test_status=None if test is None else "ok" if test.success else "failed",
        last_test=Attempt(**_fields(test)) if test else None,
        failure=Attempt(**_fields(record.failure)) if record.failure else None,
        last_connected=moment(record.last_connected) if record.last_connected else None,
        created_at=moment(record.created_at),
        updated_at=moment(record.updated_at),
        warnings=tuple(filter(None, warnings)),
    )


def result_view(server: ServerInfo, outcome: Outcome) -> TestResult:
    tools = server.tools if outcome.success else ()
    return TestResult(name=server.name, tools=tools, warnings=server.warnings, **_fields(outcome))


def _fields(outcome: Outcome) -> dict[str, Any]:
    return asdict(outcome) | {"at": moment(outcome.at)}


def _tool_view(record: Managed, server: Server, tool: Tool) -> ServerTool:
    name = tool["name"]
    pinned = record.pinned.get(name, {})
    facts = facts_of(server, pinned)
    return ServerTool(
        name=name,
        description=pinned.get("description") or "",
        status=(pins.held(record, tool) or "on") if record.is_on(name) else "off",
        effect=facts["effect"].value,
        approval=facts["approval"],
        destructive=facts["destructive"],
        input_schema=pinned.get("inputSchema"),
    )
