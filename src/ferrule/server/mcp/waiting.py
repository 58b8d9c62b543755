"""What a client is told of a call that waits for a person."""

from __future__ import annotations

from collections.abc import Iterable

from ferrule.gate.inbox import Waiting, as_typed
from ferrule.journal.views import Approval, summary
from ferrule.server.console.links import inbox_at, link
from ferrule.server.mcp import content
from ferrule.server.mcp.protocol import Json
from ferrule.server.mcp.request import Request

_KINDS = {
    "approval": ("approve", "{call} has not run: it needs a person's approval"),
    "question": ("answer", "{call} has a question for a person"),
    "unknown": ("resolve", "{call} was cut off, and may or may not have taken effect"),
}
_THEN = (
    "Tell your user. Once they have decided, repeat this call with the same arguments: "
    "it carries on from here, and nothing runs twice."
)


def announce(request: Request, waits: Waiting) -> None:
    request.run_id = waits.run_id
    request.waits = described(request, waits.approvals)
    request.progress(None, None, request.waits)
    request.move()


def described(request: Request, approvals: Iterable[Approval]) -> str:
    inbox = _inbox(request)
    return " ".join(_told(each, inbox) for each in approvals)


def result(request: Request, waits: Waiting) -> Json:
    """It is flagged as an error so that no model takes the call for done.

    It has no structured content: Codex would show its model that in place of the text.
    """
    inbox = _inbox(request)
    approvals = [
        {"id": each.id, "kind": each.kind, "tool": each.tool, "command": _command(each)}
        | ({"url": link(inbox, each.id)} if inbox else {})
        for each in waits.approvals
    ]
    facts = {"status": "waiting", "run_id": waits.run_id, "approvals": approvals}
    lines = [f"Run {waits.run_id} waits.", *(_told(each, inbox) for each in waits.approvals), _THEN]
    return {
        "content": [content.text("\n".join(lines))],
        "isError": True,
        "_meta": {"ferrule/waiting": facts},
    }


def _inbox(request: Request) -> str | None:
    return inbox_at(request.gateway.runtime, request.gateway.settings, request.headers)


def _told(approval: Approval, inbox: str | None) -> str:
    state = _KINDS[approval.kind][1].format(call=summary(approval.tool, approval.arguments))
    there = f"at {link(inbox, approval.id)} or " if inbox else ""
    return f"{state}. A person decides {there}with `{_command(approval)}`."


def _command(approval: Approval) -> str:
    return f"ferrule {_KINDS[approval.kind][0]} {as_typed(approval.id, approval.tenant)}"
