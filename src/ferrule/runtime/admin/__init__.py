"""Managing ferrule, as operations with the `admin` scope. Commands and routes are views of these."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ferrule.catalog.members import prefix_of
from ferrule.catalog.python import operations_of
from ferrule.core.operation import Operation
from ferrule.gate.gate import Gate
from ferrule.runtime.admin.approvals import Approvals
from ferrule.runtime.admin.mcp import Mcp
from ferrule.runtime.admin.policy import Policy
from ferrule.runtime.admin.recordings import Recordings
from ferrule.runtime.admin.runs import Runs
from ferrule.runtime.admin.skills import Skills
from ferrule.runtime.admin.tools import Tools


def admin_operations(gate: Gate) -> Iterator[Operation]:
    for area in (each(gate) for each in (Runs, Approvals, Tools, Recordings, Policy, Skills, Mcp)):
        for operation in operations_of(area, f"admin.{prefix_of(area)}"):
            # A method cannot be named `import`, but an operation can.
            yield replace(operation, name=operation.name.removesuffix("_"), scope="admin", owner=None)
