"""How a delegated run stands, and what it is doing, in the terms of whoever delegated it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from ferrule.gate.inbox import request_for
from ferrule.journal.records import FINISHED, RunRecord
from ferrule.journal.views import summary
from ferrule.runtime.access.events import RunEvent, about_to_resume
from ferrule.runtime.chats import turns
from ferrule.runtime.waiting import awaited_by

if TYPE_CHECKING:
    from ferrule.journal.journal import Journal


@dataclass(frozen=True, slots=True, kw_only=True)
class Report:
    conversation_id: int
    status: Literal["completed", "running", "waiting", "failed"]
    text: str
    """The reply, or what there is of it so far."""
    run_id: str
    error: str | None = None
    approvals: tuple[str, ...] = ()
    """The ids of what waits for a person."""
    next: str | None = None
    """What the caller should do, while there is no outcome."""


def is_going(run: RunRecord) -> bool:
    return run.status in ("running", "waiting") or about_to_resume(run)


def report_on(journal: Journal, conversation: int, run: RunRecord) -> Report:
    turn = turns.turn_view(journal, run)
    said = [*turn.replies, *([turn.explanation] if turn.explanation not in ("", *turn.replies) else [])]
    facts: dict[str, Any] = {"conversation_id": conversation, "run_id": run.id, "text": "\n\n".join(said)}
    if run.status == "completed":
        return Report(status="completed", **facts)
    if not is_going(run):
        resume = f"A person can carry it on with `ferrule resume {run.id}`."
        error = turn.error or f"the run was {run.status}"
        return Report(status="failed", error=error, next=None if run.status in FINISHED else resume, **facts)
    poll = f"agent_result(conversation_id={conversation})"
    if not (pending := awaited_by(journal, run)):
        return Report(status="running", next=f"It is still at work. Ask again with {poll}.", **facts)
    asked = "; ".join(map(request_for, pending))
    advice = f"Tell the user that {asked}. It then goes on by itself: ask again with {poll}."
    return Report(status="waiting", approvals=tuple(each.id for each in pending), next=advice, **facts)


def progress_of(event: RunEvent) -> dict[str, Any] | None:
    """A frame for the stream. Its `message` is for a person to read."""
    if event.type == "waiting":
        ids = [each.id for each in event.approvals]
        return {"type": "waiting", "approvals": ids, "message": "; ".join(map(request_for, event.approvals))}
    if (call := event.call) is None:
        return None
    if call.kind == "model":
        text = turns.text_of(call) if call.status == "completed" else ""
        return {"type": "text", "message": text} if text else None
    if call.kind != "tool" or call.parent is None:
        return None
    if call.name == "companion_agent.message" and call.status == "completed":
        return {"type": "text", "message": str(call.arguments["text"])}
    return {
        "type": "tool",
        "name": call.name,
        "status": call.status,
        "message": summary(call.name, call.arguments),
    }
