"""A question that a running tool puts to a person. It waits in the inbox, and its run waits in place."""

from __future__ import annotations

import time
from contextlib import suppress
from typing import Any

from ferrule.core.secrets import scrub
from ferrule.gate.call import Call
from ferrule.gate.inbox import decision_on
from ferrule.gate.run import Released
from ferrule.journal import approvals, runs
from ferrule.journal.records import ApprovalRecord
from ferrule.store.writer import Transaction

EXPIRES_S = 3600.0
"""Unless the project sets how long approvals last. The tool holds its connection all the while."""


async def ask(call: Call, question: dict[str, Any]) -> ApprovalRecord:
    """The question, once it is `approved` with the answer as its `result`, `rejected` or `expired`."""
    run, id, now = call.run, approvals.new_id(), time.time()
    stored = run.values.write(run.values.encode(question))

    def request(key: int) -> ApprovalRecord:
        return ApprovalRecord(
            id=id,
            run=key,
            call=call.record.id,
            kind="question",
            tool=call.name,
            arguments=stored,
            rule=scrub(question["message"]),
            created_at=now,
            expires_at=now + (run.gate.approval_expires_s or EXPIRES_S),
        )

    def take_back(tx: Transaction, key: int) -> None:
        if (found := approvals.locked(tx, id)) and found.status == "pending":
            approvals.decide(tx, id, "withdrawn", call.name)
        if not run.awaited and not run.halted.is_set and (now := runs.locked(tx, key)):
            runs.update(tx, key, status="running" if now.status == "waiting" else now.status)

    try:
        await run.write(call, lambda tx, key: approvals.insert(tx, request(key)))
        return await decision_on(call, request(run.record.key))
    except BaseException:
        with suppress(Released):
            await run.write(None, take_back)
        raise
