"""Runs: the list, the chart by tool, and one run's timeline."""

from __future__ import annotations

import math
import re

from starlette.responses import Response

from ferrule.core.errors import NotFound
from ferrule.journal.records import FINISHED, RUN_STATUSES
from ferrule.server.console.routes import Routes
from ferrule.server.console.timeline import arrange
from ferrule.server.console.visit import Visit

routes = Routes()

RUNS_A_PAGE = 50
STEPS_A_PAGE = 200
TOOLS_CHARTED = 50

_IMAGES = {
    "image/png": rb"\x89PNG",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8",
    "image/webp": rb"RIFF....WEBP",
}
"""Known by their first bytes, whatever a tool said they were. SVG is left out, since it can hold script."""


@routes.get("/runs")
async def runs(visit: Visit) -> Response:
    if visit.text("view") == "tools":
        return await _by_tool(visit)
    chosen = {"status": visit.text("status") or None, "before": visit.text("before") or None}
    found = await visit.admin("runs.list", query=visit.text("q"), limit=RUNS_A_PAGE + 1, **chosen)
    facts = {"runs": found[:RUNS_A_PAGE], "more": len(found) > RUNS_A_PAGE, "statuses": RUN_STATUSES}
    return visit.render("runs/list.html", live=True, **facts)


async def _by_tool(visit: Visit) -> Response:
    stats = await visit.admin("runs.stats")
    tools = stats.tools[:TOOLS_CHARTED]
    slowest = max((each.p95_ms or 0 for each in tools), default=0)
    decades = max(2, math.ceil(math.log10(max(slowest, 1) * 10)))

    def along(ms: float) -> float:
        """Its place, in hundredths, on a scale that starts at 0.1 ms and grows tenfold at each mark."""
        return round(100 * math.log10(max(ms * 10, 1)) / decades, 1)

    marks = [10.0 ** (power - 1) for power in range(decades + 1)]
    return visit.render("runs/chart.html", stats=stats, tools=tools, along=along, marks=marks)


@routes.get("/runs/{id}")
async def run(visit: Visit, id: str) -> Response:
    after = _number(visit.text("after") or "0")
    detail = await visit.admin("runs.show", id=id, after=after, limit=STEPS_A_PAGE)
    steps, resumed = arrange(detail, after)
    undecided = [each for each in detail.approvals if each.status == "pending"]
    facts = {"detail": detail, "steps": steps, "resumed": resumed, "undecided": undecided}
    finished = detail.run.status in FINISHED
    return visit.render("runs/one.html", live=not finished or bool(undecided), **facts)


@routes.get("/runs/{id}/steps/{number}")
async def step(visit: Visit, id: str, number: str) -> Response:
    """With nothing shortened."""
    wanted = _number(number)
    detail = await visit.admin("runs.show", id=id, after=max(wanted - 1, 0), limit=1)
    steps, _ = arrange(detail)
    if not steps or steps[0].call.id != wanted:
        raise NotFound(f"run {detail.run.id} has no step {wanted}")
    return visit.render("runs/step.html", run=detail.run, step=steps[0])


@routes.get("/runs/{id}/pictures/{hash}")
async def picture(visit: Visit, id: str, hash: str) -> Response:
    content = await visit.admin("runs.picture", id=id, hash=hash)
    for media_type, start in _IMAGES.items():
        if re.match(start, content, re.S):
            return Response(content, media_type=media_type)
    return Response(content, 200, {"content-disposition": "attachment"}, "application/octet-stream")


@routes.post("/runs/{id}/cancel")
async def cancel(visit: Visit, id: str) -> Response:
    cancelled = await visit.admin("runs.cancel", id=id)
    doubtful = ", ".join(call.name for call in cancelled.in_flight if call.effect == "once")
    return visit.back("Cancelled." + (f" {doubtful} may have taken effect." if doubtful else ""))


@routes.post("/runs/{id}/resume")
async def resume(visit: Visit, id: str) -> Response:
    await visit.admin("runs.resume", id=id, max_cost=visit.text("max_cost") or None)
    return visit.back("Resumed.")


def _number(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,18}", text):
        raise NotFound(f"{text[:40]} is not the number of a step")
    return int(text)
