"""A question that a running tool puts to a person. It waits in the inbox, and its run waits in place."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from ferrule.core.secrets import scrub
from ferrule.gate.call import Call
from ferrule.gate.inbox import decision_on, new_request, submit
from ferrule.gate.run import Released
from ferrule.journal import approvals, runs
from ferrule.journal.records import ApprovalRecord
from ferrule.store.writer import Transaction

EXPIRES_S = 3600.0
"""Unless the project sets how long approvals last. The tool holds its connection all the while."""


async def ask(call: Call, question: dict[str, Any]) -> ApprovalRecord:
    """The question, once it is `approved` with the answer as its `result`, `rejected` or `expired`."""
    run, lasts_s = call.run, call.run.gate.approval_expires_s or EXPIRES_S
    stored = run.values.write(run.values.encode(question))
    request = new_request(call, "question", stored, scrub(question["message"]), lasts_s)

    def take_back(tx: Transaction, key: int) -> None:
        if (found := approvals.locked(tx, request.id)) and found.status == "pending":
            approvals.decide(tx, request.id, "withdrawn", call.name)
        if not run.awaited and not run.halted.is_set and (now := runs.locked(tx, key)):
            runs.update(tx, key, status="running" if now.status == "waiting" else now.status)

    try:
        return await decision_on(call, await submit(call, request))
    except BaseException:
        with suppress(Released):
            await run.write(None, take_back)
        raise
