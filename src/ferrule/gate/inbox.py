"""Waiting for a person. A run in which nothing else is going on is released, and then holds nothing."""

from __future__ import annotations

import logging
import shlex
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Literal

from ferrule.core.bridge import wait
from ferrule.core.errors import Fault, FerruleError
from ferrule.core.principal import DEFAULT_TENANT
from ferrule.core.texts import encodable
from ferrule.gate.call import Call
from ferrule.gate.run import Released, Run
from ferrule.journal import approvals, runs
from ferrule.journal.records import ApprovalRecord
from ferrule.journal.views import Approval, approval_view, summary
from ferrule.store.writer import JournalAway, Transaction

if TYPE_CHECKING:
    from ferrule.gate.gate import Gate

log = logging.getLogger("ferrule")

BRIEF_IDLE_S = 0.05
"""For a caller that will not wait: long enough for calls made together to ask together."""


class Waiting(FerruleError):
    """The run waits for a person. Run it again, or resume it, once they have decided."""

    fault = Fault.POLICY

    def __init__(self, run_id: str, approvals: Sequence[Approval]) -> None:
        self.run_id = run_id
        self.approvals = list(approvals)
        super().__init__(f"run {run_id} waits for a person: " + "; ".join(map(request_for, approvals)))

    def __reduce__(self) -> tuple[type, tuple[str, list[Approval]]]:
        return type(self), (self.run_id, self.approvals)


def request_for(approval: Approval) -> str:
    """What waits, and the command that answers it."""
    call, which = summary(approval.tool, approval.arguments), as_typed(approval.id, approval.tenant)
    if approval.kind == "approval":
        return f"{call} needs approval (`ferrule approve {which}`)"
    if approval.kind == "question":
        return f"{call} asks for input (`ferrule answer {which}`)"
    return f"the outcome of {call} is unknown (`ferrule resolve {which}`)"


def as_typed(id: str, tenant: str) -> str:
    return id if tenant == DEFAULT_TENANT else f"{id} --tenant {shlex.quote(tenant)}"


def new_request(
    call: Call,
    kind: Literal["approval", "question"],
    arguments: str,
    rule: str,
    lasts_s: float | None,
    fingerprint: str = "",
) -> ApprovalRecord:
    now = time.time()
    return ApprovalRecord(
        id=approvals.new_id(),
        run=0,
        call=call.record.id,
        kind=kind,
        tool=call.name,
        agent=call.agent,
        arguments=arguments,
        fingerprint=fingerprint,
        rule=encodable(rule),
        created_at=now,
        expires_at=None if lasts_s is None else now + lasts_s,
    )


async def submit(call: Call, request: ApprovalRecord) -> ApprovalRecord:
    """Put it in the inbox. A call waits for one approval at a time, so a new one replaces the last."""

    def put(tx: Transaction, key: int) -> None:
        if request.kind == "approval":
            approvals.withdraw(tx, key, request.call)
        approvals.insert(tx, replace(request, run=key))

    await call.run.write(call, put)
    return replace(request, run=call.run.record.key)  # the run may have had no key before this write


async def decision_on(call: Call, request: ApprovalRecord, *, announce: bool = True) -> ApprovalRecord:
    """The request, once it is no longer pending."""
    if request.status != "pending":
        return request
    run = call.run
    if not run.awaited:
        await run.write(None, lambda tx, key: runs.update(tx, key, status="waiting"))
    run.awaited.append(request.id)
    try:
        if announce:
            announce_all(run, [request], in_place=call.sheltered)
        with run.gate.journal.db.signals.listening():
            request = await _wait(call, request)
    finally:
        if not run.stopping(call).is_set and not run.interrupted():
            run.awaited.remove(request.id)
        run.moves += 1
    if not run.awaited:
        await run.write(None, lambda tx, key: runs.update(tx, key, status="running"))
    return request


async def _wait(call: Call, request: ApprovalRecord) -> ApprovalRecord:
    run, db = call.run, call.run.gate.journal.db
    idle_s = run.gate.idle_s if run.options.wait else BRIEF_IDLE_S
    moves, quiet_since = run.moves, time.monotonic()
    while True:
        signal = db.signals.next
        try:
            now = approvals.get(db, request.id)
        except JournalAway:
            now = request  # there is a signal when the server is back
        run.notice_takeover()
        await run.check(call)
        if now is None or now.status == "withdrawn":
            raise Released
        if now.status != "pending":
            return now
        if run.busy() or run.moves != moves:
            moves, quiet_since = run.moves, time.monotonic()
        elif time.monotonic() - quiet_since >= idle_s and not (run.fragile and run.options.wait):
            run.stop("waiting")
        if call.holds_loop and not call.sheltered:
            run.stop("waiting")
        await wait(signal, run.stopping(call), timeout=min(max(idle_s / 4, 0.01), 1, _time_left([now])))


async def any_decided(gate: Gate, requests: Sequence[ApprovalRecord]) -> None:
    """How the caller of a released run waits."""
    db = gate.journal.db
    with db.signals.listening():
        while requests:
            signal = db.signals.next
            try:
                if len(still_pending(gate, (request.id for request in requests))) < len(requests):
                    return
            except JournalAway:
                await wait(signal, timeout=1)
            else:
                await wait(signal, timeout=_time_left(requests))


def still_pending(gate: Gate, ids: Iterable[str]) -> list[ApprovalRecord]:
    found = (approvals.get(gate.journal.db, id) for id in ids)
    return [request for request in found if request and request.status == "pending"]


def announce_all(run: Run, requests: Sequence[ApprovalRecord], *, in_place: bool = False) -> None:
    """`in_place` is for a call under a `once` call, whose caller waits whether it means to or not."""
    if requests and run.options.on_wait:
        views = [approval_view(run.values, each, run.record) for each in requests]
        run.options.on_wait(Waiting(run.record.id, views))
    for request in requests:
        if request.id not in run.announced and run.gate.ask:
            run.announced.add(request.id)
            try:
                run.gate.ask(approval_view(run.values, request, run.record), run.options.wait or in_place)
            except Exception:
                log.exception("could not ask for a decision on %s", request.id)


def _time_left(requests: Iterable[ApprovalRecord]) -> float:
    ends = [request.expires_at - time.time() for request in requests if request.expires_at is not None]
    return max(min([*ends, 3600]), 0.001)
