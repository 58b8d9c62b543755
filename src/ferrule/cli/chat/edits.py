"""The diff that a pending call would make, if it is an edit by one of the agent's shells."""

from __future__ import annotations

from ferrule.catalog.members import View, prefix_of
from ferrule.catalog.nesting import nested_tools
from ferrule.journal.views import Approval


async def diff_for(agent: object, approval: Approval) -> str | None:
    return None
