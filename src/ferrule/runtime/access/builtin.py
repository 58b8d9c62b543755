"""The operations that ferrule itself offers through its fronts."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ferrule.core.errors import NotFound, nearest
from ferrule.core.operation import Operation
from ferrule.core.principal import Mode

if TYPE_CHECKING:
    from ferrule.runtime.runtime import Runtime

BUILTIN = "builtin:"
"""In a run's reference, in place of a module."""


def builtin_operations(runtime: Runtime) -> dict[Mode, dict[str, Operation]]:
    """By the mode in which they are offered."""
    from ferrule.runtime.code_mode.operations import operations as code_mode
    from ferrule.runtime.delegation.operations import operations as delegation

    return {
        "code": {each.name: each for each in code_mode(runtime)},
        "tools": {each.name: each for each in delegation(runtime)},
    }


def tenant_operations(runtime: Runtime, tenant: str) -> list[Operation]:
    """Its connectors', which are the same objects until they change."""
    from ferrule.services.connectors import operations_for

    return list(operations_for(runtime.gate, tenant))


def is_per_tenant(name: str) -> bool:
    return name.startswith("connector.") and name.count(".") > 1


def tenant_operation(runtime: Runtime, tenant: str, name: str) -> Operation | None:
    """None for a name that is to be looked for elsewhere."""
    offered = {each.name: each for each in tenant_operations(runtime, tenant)} if is_per_tenant(name) else {}
    if offered and name not in offered:
        raise NotFound(f"there is no tool named {name[:200]}{nearest(name, offered)}")
    return offered.get(name)
