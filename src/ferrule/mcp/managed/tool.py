"""A managed server as a Python object."""

from __future__ import annotations

import shlex
from collections.abc import Mapping

from ferrule.catalog.marks import hidden
from ferrule.core.bridge import block
from ferrule.core.errors import ConfigError, nearest
from ferrule.core.operation import Operation
from ferrule.core.spelling import identifier, spellings
from ferrule.gate.ambient import current, enclosing_call
from ferrule.mcp.accounts import current_account
from ferrule.mcp.managed import pins
from ferrule.mcp.managed.pool import Pool
from ferrule.mcp.tool import MCPTool, by_method


class ManagedTool(MCPTool):
    """The tools of an MCP server. Each returns text; `show(m)` displays what is in a result's `.media`."""

    # The connection is the runtime's, and is shared, so nothing of the base's is set up.
    def __init__(self, pool: Pool, tenant: str, name: str) -> None:
        self._pool, self._tenant, self._name = pool, tenant, name
        self._methods: tuple[object, dict[str, Operation]] = (None, {})

    def __ferrule_operations__(self, prefix: str = "") -> Mapping[str, Operation]:
        operations = self._pool.operations(self._caller(), self._name)
        if (known := self._methods)[0] is not operations:
            known = self._methods = operations, by_method(dict(operations))
        return known[1]

    def _caller(self) -> str:
        """A run gets its own tenant's server of this name, whoever built the agent."""
        return call.principal.tenant if (call := enclosing_call()) else self._tenant

    def _missing(self, name: str) -> str:
        if (record := self._pool.table(self._caller()).find(self._name)) is None:
            return f"there is no managed MCP server {self._name}"
        for tool in record.listed or ():
            if name in spellings(tool["name"]) and (why := pins.withheld(record, tool)):
                return f"{self._name}.{tool['name']} cannot be used: {why}"
        return (
            f"MCP server {self._name} has no tool {name[:100]}{nearest(name, self.__ferrule_operations__())}"
        )

    def __repr__(self) -> str:
        return f"<MCPTool {self._name}: managed>"

    @hidden
    async def close(self) -> None:
        """Does nothing: other agents may be using the connection, which ends with the runtime."""


def managed_tool(name: str) -> ManagedTool:
    """The current caller's server of that name. It is started now only if its tools are unknown."""
    pool: Pool = current().runtime.servers
    tenant = current_account().tenant
    record = pool.table(tenant).get(name)
    if record.state == "off":
        raise ConfigError(f"MCP server {name} is off. To use it: ferrule mcp enable {shlex.quote(name)}")
    if record.listed is None:
        block(pool.connection(tenant, record).refresh())
    return ManagedTool(pool, tenant, name)


def tools_everywhere(pool: Pool, tenant: str) -> list[tuple[str, ManagedTool]]:
    """Each `everywhere` server, with a name for the attribute that holds it."""
    block(pool.discover(tenant))
    return [(identifier(each.name), ManagedTool(pool, tenant, each.name)) for each in pool.everywhere(tenant)]
