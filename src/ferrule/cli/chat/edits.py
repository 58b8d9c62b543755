"""The diff that a pending call would make, if it is an edit by one of the agent's shells."""

from __future__ import annotations

import asyncio

from ferrule.catalog.members import View, prefix_of
from ferrule.catalog.nesting import nested_tools
from ferrule.journal.views import Approval
from ferrule.tools.previews import edit_preview
from ferrule.tools.shell.tools import ShellTools


async def diff_for(agent: object, approval: Approval) -> str | None:
    """None if shells in different folders go by the call's name: a diff of the wrong file would mislead."""
    prefix = approval.tool.rpartition(".")[0]
    held = (view.obj for _, view in nested_tools(View(agent)))
    folders = {each.cwd for each in held if isinstance(each, ShellTools) and prefix_of(each) == prefix}
    if approval.kind != "approval" or len(folders) != 1:
        return None
    return await asyncio.to_thread(edit_preview, approval.tool, approval.arguments, folders.pop())
