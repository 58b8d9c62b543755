"""An approval that a call asks for in its own words. It outlives the process, and its run can be released."""

from __future__ import annotations

from collections.abc import Sequence

from ferrule.core.errors import Denied
from ferrule.gate.call import Call
from ferrule.gate.inbox import decision_on, new_request, submit
from ferrule.gate.run import Released
from ferrule.journal import approvals
from ferrule.journal.records import CONSENT, ApprovalRecord


async def ask_consent(call: Call, prompt: str, options: Sequence[str], lasts_s: float) -> ApprovalRecord:
    """The request once it is `approved`, `rejected` or `expired`. A resumed call finds its earlier one."""
    if call.holds_loop:
        raise Denied(f"{call.name} waits for a person, which would freeze the event loop here; await it")
    call.working = False  # it only waits, so it is no reason to keep its run in a process
    request = _earlier(call) or await _ask(call, prompt, options, lasts_s)
    request = await decision_on(call, request)
    if request.status == "withdrawn":
        raise Released
    return request


def _earlier(call: Call) -> ApprovalRecord | None:
    found = approvals.of_call(call.run.gate.journal.db, call.run.record.key, call.record.id)
    return next((each for each in found if each.fingerprint == CONSENT and each.status != "withdrawn"), None)


async def _ask(call: Call, prompt: str, options: Sequence[str], lasts_s: float) -> ApprovalRecord:
    stored = call.run.values.write({"prompt": prompt, "options": list(options)})
    return await submit(call, new_request(call, "approval", stored, "its caller's request", lasts_s, CONSENT))
