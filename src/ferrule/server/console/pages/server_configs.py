"""Other agents' MCP servers: importing them, and syncing ours to them. Each shows its change first."""

from __future__ import annotations

import difflib
import json
from pathlib import Path
from typing import Any

from starlette.responses import Response

from ferrule.core.errors import FerruleError
from ferrule.mcp.configs import AGENTS
from ferrule.server.console.links import link
from ferrule.server.console.routes import Routes
from ferrule.server.console.visit import Visit

routes = Routes()


@routes.get("/servers/-/import")
async def preview_import(visit: Visit) -> Response:
    stored = {each.name: each.transport for each in await visit.admin("mcp.list")}
    found, problem = await _looked(visit, "mcp.plan_import", path=visit.text("path") or None)
    candidates = (
        [(each, _diff(stored.get(each.name), each.transport)) for each in found.servers] if found else []
    )
    return visit.render(
        "servers/import.html", found=found, problem=problem, candidates=candidates, agents=AGENTS
    )


@routes.post("/servers/-/import")
async def import_(visit: Visit) -> Response:
    source = {each: visit.text(each) or None for each in ("path", "agent")}
    done = await visit.admin("mcp.import", **source, only=visit.texts("only"), replace=visit.flag("replace"))
    stored = [each.name for each in done.servers if each.status in ("added", "replaced")]
    left = "".join(f" {each.name} was left: {each.reason}." for each in done.servers if each.reason)
    return visit.back(f"Imported {', '.join(stored) or 'nothing'}.{left}")


@routes.get("/servers/-/sync")
async def preview_sync(visit: Visit) -> Response:
    agent, how = visit.text("agent") or "claude-code", visit.text("how") or "servers"
    plan, problem = await _looked(visit, "mcp.plan_sync", agent=agent, how=how)
    agents = [(each.name, each.title) for each in AGENTS.values()]
    return visit.render("servers/sync.html", agent=agent, how=how, plan=plan, problem=problem, agents=agents)


@routes.post("/servers/-/sync")
async def sync(visit: Visit) -> Response:
    chosen = {each: visit.text(each) for each in ("agent", "how")}
    done = await visit.admin("mcp.sync", **chosen, digest=visit.text("digest"))
    kept = f" The file as it was is beside it: {Path(done.backup).name}" if done.backup else ""
    after = chosen | {"how": "gateway"} if chosen["how"] == "undo" else chosen
    return visit.redirect(link("/servers/-/sync", **after), f"Synced {AGENTS[done.agent].title}.{kept}")


async def _looked(visit: Visit, operation: str, **args: Any) -> tuple[Any, str]:
    """A file that cannot be read is shown on the page, where another can be chosen."""
    try:
        return await visit.admin(operation, **args), ""
    except FerruleError as error:
        return None, str(error)


def _diff(before: dict[str, Any] | None, after: dict[str, Any] | None) -> str:
    """Both are masked, so it is empty where only a secret differs."""
    old, new = (
        json.dumps({k: v for k, v in each.items() if v}, indent=2, ensure_ascii=False).split("\n")
        if each
        else []
        for each in (before, after)
    )
    return "\n".join([*difflib.unified_diff(old, new, n=len(old), lineterm="")][3:])
