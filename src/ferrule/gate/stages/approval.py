"""A call that policy asks about waits for a person, whose approval binds its final arguments."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable
from typing import Any

from ferrule.core.errors import Denied, Rejected
from ferrule.core.plain import fingerprint
from ferrule.gate.call import Call, Proceed
from ferrule.gate.inbox import decision_on, new_request, submit
from ferrule.gate.rules import Verdict
from ferrule.gate.stages.policy import policy
from ferrule.gate.stages.validate import encode, stored
from ferrule.journal import approvals, standing
from ferrule.journal.records import ApprovalRecord


def approval(call: Call, proceed: Proceed) -> Awaitable[Any]:
    asked = call.verdict is not None and call.verdict.then == "ask"
    return _approved(call, proceed) if asked or call.record.status == "waiting" else proceed(call)


async def _approved(call: Call, proceed: Proceed) -> Any:
    run = call.run
    while True:
        bound = ".".join(fingerprint(call.encoded))
        request = _earlier_request(call, bound)
        if request is None or request.status == "pending":
            if not _needs_a_person(call):
                break
            request = await decision_on(call, request or await _ask(call, bound))
        _raise_unless_approved(call, request)
        # The caller may have changed a list or a record that it passed, and the rules may have changed.
        call.encoded = encode(call, call.arguments)
        call.record.arguments = stored(call, call.encoded)
        await policy(call, _nothing)
        if ".".join(fingerprint(call.encoded)) == bound:
            call.approval = request.id
            return await proceed(call)
    if call.record.status == "waiting":
        await run.write(None, lambda tx, key: approvals.withdraw(tx, key, call.record.id))
    return await proceed(call)


async def _nothing(call: Call) -> None:
    return None


def _needs_a_person(call: Call) -> bool:
    if call.verdict is None or call.verdict.then != "ask":
        return False
    return standing.covering(call.run.gate.journal.db, call.run.record, call.agent, call.name) is None


def _earlier_request(call: Call, bound: str) -> ApprovalRecord | None:
    if not call.recorded:
        return None
    for found in reversed(approvals.of_call(call.run.gate.journal.db, call.run.record.key, call.record.id)):
        usable = found.status != "withdrawn" and found.used_at is None
        if found.kind == "approval" and found.fingerprint == bound and usable:
            return found
    return None


async def _ask(call: Call, bound: str) -> ApprovalRecord:
    run, verdict = call.run, call.verdict or Verdict("ask")
    if call.holds_loop and not _can_be_released(call):
        raise Denied(
            f"{call.name} needs approval, and waiting for it here would freeze the event loop. "
            "Call it with `await asyncio.to_thread(...)` or `await ferrule.run(...)`, make it async, "
            'or mark its caller @tool(effect="flow")'
        )
    lasts = verdict.expires_s if verdict.expires_s is not None else run.gate.approval_expires_s
    call.record.status = "waiting"
    return await submit(call, new_request(call, "approval", call.record.arguments, verdict.why, lasts, bound))


def _can_be_released(call: Call) -> bool:
    """Only flows may be unwound, and the run's own caller must be able to wait off the loop."""
    above = call.ancestors()
    return bool(above) and not above[-1].holds_loop and all(c.operation.effect == "flow" for c in above)


def _raise_unless_approved(call: Call, request: ApprovalRecord) -> None:
    if request.status == "rejected":
        reason = f": {request.reason}" if request.reason else ""
        raise Rejected(f"{call.name} was rejected by {request.decided_by}{reason}")
    if request.status == "expired":
        raise Rejected(f"{call.name} was not run: its approval expired")
    if request.status != "approved":
        raise asyncio.CancelledError  # withdrawn, which happens only when the run is over
