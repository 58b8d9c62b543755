"""Tools: search the catalog, see how each tool is doing, and try a call."""

from __future__ import annotations

import asyncio
import secrets
from dataclasses import dataclass
from typing import Any

from starlette.responses import Response

from ferrule.core.errors import InvalidCall, NotFound, fault_of
from ferrule.core.response import describe
from ferrule.gate.inbox import Waiting
from ferrule.journal.activity import ToolStats
from ferrule.journal.views import as_data
from ferrule.runtime.admin.tools import Outage, ToolInfo
from ferrule.server.console.routes import Routes
from ferrule.server.console.schema_form import arguments_in, fields_of, read_json
from ferrule.server.console.visit import Visit

routes = Routes()

TOOLS_A_PAGE = 100
MATCHES = 30
FAILING = 3
"""Failures in a row."""
PATIENCE_S = 15
DECISION_S = 86_400


@dataclass(frozen=True, slots=True)
class Health:
    status: str
    problem: str | None = None
    stats: ToolStats | None = None


@routes.get("/tools")
async def tools(visit: Visit) -> Response:
    found = await visit.admin("tools.list", query=visit.text("q"), limit=MATCHES, schemas=False)
    found = [each for each in found if visit.text("effect") in ("", each.effect)]
    names = [each.name for each in found]
    start = names.index(after) + 1 if (after := visit.text("after")) in names else 0
    shown, outages = found[start : start + TOOLS_A_PAGE], await visit.admin("tools.outages")
    facts = {"total": len(found), "more": len(found) > start + TOOLS_A_PAGE, "outages": outages}
    health = await _health(visit, shown, outages)
    return visit.render("tools/list.html", tools=shown, health=health, **facts)


@routes.get("/tools/{name}")
async def tool(visit: Visit, name: str) -> Response:
    found = await visit.admin("tools.show", name=name)
    health = (await _health(visit, [found], await visit.admin("tools.outages")))[name]
    fields = fields_of(found.input_schema)
    return visit.render("tools/one.html", tool=found, health=health, fields=fields, key=_new_key())


@routes.post("/tools/{name}/call")
async def call(visit: Visit, name: str) -> Response:
    """Through the gate, as any caller's: policy applies, and the form's key keeps it from running twice."""
    access, key = visit.runtime.access(visit.principal).inner, visit.text("key") or _new_key()
    operation = await access.bound(name)
    fields = fields_of(operation.signature.input_schema)
    arguments = arguments_in(fields, lambda each: visit.text(each, strip=False))
    if written := visit.text("json"):
        if not isinstance(more := read_json(written, "the JSON"), dict):
            raise InvalidCall("the JSON must be an object, with a key for each argument")
        arguments |= more
    facts: dict[str, Any] = {"run_id": access.run_id(key), "key": _new_key(), "name": name}
    try:
        async with asyncio.timeout(PATIENCE_S) as patience:
            value = await access.call(operation, arguments, key=key, detach=True)
        facts |= {"outcome": "completed", "value": as_data(visit.runtime.journal, value)}
    except Waiting as waiting:
        facts |= {"outcome": "waiting", "approvals": waiting.approvals}
        # No client will repeat this call to pick up the decision, so the server does.
        visit.runtime.background.attend(access.call(operation, arguments, key=key, patience_s=DECISION_S))
    except Exception as error:
        if not await _is_recorded(visit, facts["run_id"]) and fault_of(error) != "tool":
            raise
        facts |= {"outcome": "running" if patience.expired() else "failed", "error": describe(error)}
    return visit.render("tools/outcome.html", **facts)


async def _is_recorded(visit: Visit, run_id: str) -> bool:
    try:
        return bool(await visit.admin("runs.show", id=run_id, limit=1))
    except NotFound:
        return False


async def _health(visit: Visit, tools: list[ToolInfo], outages: list[Outage]) -> dict[str, Health]:
    used = {each.name: each for each in (await visit.admin("runs.stats")).tools}

    def of(name: str) -> Health:
        stats = used.get(name)
        if outage := next((each for each in outages if name.startswith(f"{each.name}.")), None):
            return Health("down", outage.problem, stats)
        if stats and stats.failing >= FAILING:
            return Health("failing", stats.last_error, stats)
        return Health("ok" if stats else "unused", None, stats)

    return {each.name: of(each.name) for each in tools}


def _new_key() -> str:
    return secrets.token_hex(6)
