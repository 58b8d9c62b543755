"""Looking at the catalog."""

from __future__ import annotations

import builtins
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field

from ferrule.catalog.marks import tool
from ferrule.core.errors import NotFound, nearest
from ferrule.core.operation import Operation
from ferrule.gate.ambient import CALLER
from ferrule.gate.gate import Gate
from ferrule.runtime.access.builtin import tenant_operations


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolInfo:
    name: str
    description: str
    effect: str
    approval: bool | str
    """What the tool itself asks for. The project's policy may ask for more."""
    destructive: bool
    server: str
    """The MCP server that it comes from, if any."""
    input_schema: dict[str, Any] | None
    output_schema: dict[str, Any] | None


@dataclass(frozen=True, slots=True)
class Outage:
    name: str
    """Of an MCP server, kernel tool, plugin or service. Its tools' names start with it."""
    problem: str


class Tools:
    def __init__(self, gate: Gate) -> None:
        self._gate = gate

    @tool(effect="read")
    async def list(
        self,
        query: Annotated[str, Field(max_length=1000)] = "",
        limit: Annotated[int, Field(ge=1)] = 20,
        schemas: bool = True,
    ) -> builtins.list[ToolInfo]:
        """What the project and the `everywhere` MCP servers offer; or with a query, the best matches.

        Args:
            limit: How many matches a query gives.
            schemas: If false, they are left null, and the listing is smaller and quicker.
        """
        found = await self._offered()
        if query.strip():
            found = await self._gate.runtime.retrieval.tools.search(found, query, limit)
        return [_view(operation, schemas=schemas) for operation in found]

    @tool(effect="read")
    async def show(self, name: str) -> ToolInfo:
        """One tool, with its schemas."""
        known = {each.name: each for each in await self._offered()}
        if name not in known:
            raise NotFound(f"there is no tool named {name[:200]}{nearest(name[:200], [*known][:200])}")
        return _view(known[name], schemas=True)

    @tool(effect="read")
    async def outages(self) -> builtins.list[Outage]:
        """The MCP servers that last failed to connect, and what is down in this process."""
        runtime, tenant = self._gate.runtime, CALLER.get().tenant
        await runtime.load()
        servers = runtime.servers.everywhere(tenant)
        found = [Outage(each.name, each.failure.error or "") for each in servers if each.failure]
        for member in runtime.members():
            if member.status in ("FAIL", "DEAD"):
                # Its last error may quote another tenant's call.
                why = member.message if tenant == runtime.tenant else None
                found.append(Outage(member.name, why or "it is not working"))
        return found

    async def _offered(self) -> builtins.list[Operation]:
        runtime, tenant = self._gate.runtime, CALLER.get().tenant
        await runtime.servers.discover(tenant)
        catalog, _ = runtime.servers.catalog(tenant, await runtime.load())
        return [*catalog, *tenant_operations(runtime, tenant)]


def _view(operation: Operation, *, schemas: bool) -> ToolInfo:
    return ToolInfo(
        name=operation.name,
        description=operation.description,
        effect=operation.effect.value,
        approval=operation.approval,
        destructive=operation.destructive,
        server=operation.server,
        input_schema=operation.signature.input_schema if schemas else None,
        output_schema=operation.signature.output_schema if schemas else None,
    )
