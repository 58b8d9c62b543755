"""A call from outside starts a run, or carries on the one that it belongs to."""

from __future__ import annotations

import itertools
import os
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from ferrule.core.bridge import wait
from ferrule.core.codec import dumps
from ferrule.core.errors import Denied, RunOwned
from ferrule.core.operation import Effect, Operation
from ferrule.core.plain import digest, fingerprint
from ferrule.core.principal import Principal
from ferrule.gate import caps, defaults, seats, unknown
from ferrule.gate.ambient import BUILDING, CALL, CALLER, GATE, enclosing_call
from ferrule.gate.call import Call
from ferrule.gate.delivery import handed_over
from ferrule.gate.fields import Fields
from ferrule.gate.inbox import Waiting, announce_all, any_decided, still_pending
from ferrule.gate.lanes import Lane
from ferrule.gate.options import RunOptions
from ferrule.gate.placement import Handover, can_go
from ferrule.gate.recording import Recording
from ferrule.gate.run import Run
from ferrule.gate.stages.replay import ROOT, new_record
from ferrule.gate.stages.validate import finalise, stored
from ferrule.gate.supervisor import Halted, supervise
from ferrule.journal import approvals, calls, handovers, runs
from ferrule.journal.records import FINISHED, ApprovalRecord, RunRecord, RunStatus, new_run_id
from ferrule.journal.views import approval_view
from ferrule.store.writer import JournalAway

if TYPE_CHECKING:
    from ferrule.gate.gate import Gate

FOLLOW_S = 0.1

Target = Operation | Callable[[], Operation]
"""An operation, or a function that builds a new agent and gives its operation."""


class Entry:
    """One caller's stay with a run, which may be released and resumed many times before it ends."""

    def __init__(
        self, gate: Gate, target: Target, args: Sequence[Any], kwargs: Mapping[str, Any], options: RunOptions
    ) -> None:
        self.gate, self.target, self.args, self.kwargs, self.options = gate, target, args, kwargs, options
        self.outer = enclosing_call()
        self.principal = options.principal or (self.outer.principal if self.outer else gate.principal)
        self.known: RunRecord | None = None
        """The run, once this caller has started or joined it."""
        self.announced: set[str] = set()

    async def result(self) -> Any:
        target = self.target
        if isinstance(target, Operation) and target.owner is not None and self._kind(target) == "run":
            async with seats.taken(target.owner, self.outer):
                return await self._until_finished()
        return await self._until_finished()

    async def _until_finished(self) -> Any:
        while True:
            try:
                return await self._stretch()
            except _Paused as pause:
                pending = pause.pending
            except _HandedOver as handed:
                root = handed.handover.root
                if not (pending := await handed.handover.follow()):
                    return await self._recorded_outcome(root.run, root)
                announce_all(root.run, pending)
            except RunOwned:
                if self.known is None and self.options.follow and self.options.id:
                    tenant, db = self.principal.tenant, self.gate.journal.db
                    self.known = runs.named(db, tenant, self.gate.project, self.options.id)
                if self.known is None or self.options.placed:
                    raise
                found = approvals.of_run(self.gate.journal.db, self.known.key)
                pending = [request for request in found if request.status == "pending"]
                if not (pending or self.options.wait or self.options.follow):
                    raise
                await wait(timeout=FOLLOW_S if self.options.wait or not pending else 0)
            if (pending and not self.options.wait) or self.options.placed:
                assert self.known is not None
                values = self.gate.journal.values()
                raise Waiting(self.known.id, [approval_view(values, each, self.known) for each in pending])
            await any_decided(self.gate, pending)

    async def _stretch(self) -> Any:
        lane = None if isinstance(self.target, Operation) else Lane.take()
        run = None
        built: list[Callable[[], Awaitable[None]]] = []
        try:
            operation = self.target if isinstance(self.target, Operation) else await self._build(lane, built)
            run = Run(self.gate, self._new_record(operation), self.principal, self.options)
            run.lane, run.announced, run.outer = lane, self.announced, self.outer.run if self.outer else None
            root = self._root(run, operation)
            if self.gate.placement and can_go(root):
                raise _HandedOver(await self._hand_over(Handover(self.gate.placement, root)))
            await self._claim(run, root)
            if run.record.status in FINISHED:
                return await self._recorded_outcome(run, root)
            if self.options.max_cost is not None and (self.known is None or self.outer):
                await caps.set_cap(run, self.options.max_cost)
            self._load(run, root)
            if self.options.on_open:
                self.options.on_open(run)
            try:
                return await supervise(root)
            except Halted as halted:
                halt = halted.halt
            self.known = run.record
            if halt.error is not None:
                await caps.halt_with_child(self.outer, halt.error)
                await self._halt_outer(halt.status, halt.error)
                raise halt.error
            asked = list(dict.fromkeys([*run.awaited, *run.doubts]))
            pending = still_pending(self.gate, asked)
            announce_all(run, pending)
            pending = still_pending(self.gate, asked)
            raise _Paused(pending if len(pending) == len(asked) else [])
        except JournalAway:
            if run and run.written and not run.finished:
                self.gate.journal.strand(run.record)  # it may have been claimed, and then never started
            raise
        finally:
            if run and run.fields:
                run.fields.close()
                if run.finished and self.options.id:
                    seats.note_served(root.operation.owner, run.record.nonce)
            if lane := run.lane if run else lane:
                lane.give_back()
                if run:
                    run.lane = None
            while built:
                await built.pop()()

    async def _halt_outer(self, status: RunStatus, why: BaseException) -> None:
        """A child that can be resumed must not fail its parent for good."""
        call = self.outer
        under_flows = call and not call.sheltered and call.operation.effect is Effect.FLOW
        if call and under_flows and status in ("interrupted", "diverged") and not isinstance(why, RunOwned):
            call.run.stop(status, why)
            await call.run.unwind(call)

    async def _build(self, lane: Lane | None, built: list[Callable[[], Awaitable[None]]]) -> Operation:
        """On the thread that will run the agent's sync tools, and outside any run."""
        assert lane is not None
        build = self.target

        def outside() -> Any:
            CALL.set(None)
            GATE.set(self.gate)
            CALLER.set(self.principal)
            BUILDING.set(built)
            return build()  # type: ignore[operator]

        lane.pinned = lane.blocked = True
        job = lane.submit(outside)
        await wait(job.done)
        lane.blocked = False
        return job.outcome()  # type: ignore[no-any-return]

    def _kind(self, operation: Operation) -> Any:
        if operation.scope == "admin":
            return "admin"
        is_run = operation.effect is Effect.FLOW and not operation.forwards
        return self.options.kind or ("run" if is_run else "call")

    def _new_record(self, operation: Operation) -> RunRecord:
        if operation.scope not in self.principal.scopes:
            raise Denied(f"{operation.name} needs the {operation.scope} scope")
        now, token = time.time(), self.principal.token
        new = f"{token}-{new_run_id()}" if token else new_run_id()  # a token's runs are found by their ids
        return RunRecord(
            id=self.known.id if self.known else self.options.id or new,
            tenant=self.principal.tenant,
            project=self.gate.project,
            kind=self._kind(operation),
            name=operation.name,
            arguments="",
            fingerprint="",
            principal=_stored_principal(self.principal),
            nonce=os.urandom(12).hex(),
            factory=self.options.factory,
            joinable=self.options.joinable,
            budget=self.options.budget or (self.outer.run.record.budget if self.outer else None),
            parent=(self.outer.run.record.key or None) if self.outer else None,
            restored_at=self.outer.run.record.restored_at if self.outer else None,
            created_at=now,
            updated_at=now,
        )

    def _root(self, run: Run, operation: Operation) -> Call:
        """Its arguments are checked before anything is recorded, so a mistake does not use up the run id."""
        supplied = operation.signature.bind(operation.name, self.args, self.kwargs)
        root = run.root = Call(run, None, operation, supplied)
        root.on_item, root.positional = self.options.on_item, len(self.args)
        finalise(root)
        given, named = root.encoded, root.arguments
        if len(supplied) < len(root.arguments):
            named = {n: v for n, v in root.arguments.items() if n in supplied}
            given = run.values.encode(named)
        run.record.arguments = stored(root, given)
        if self.options.id or run.record.kind == "run" or self._is_looked_for(operation):
            said = defaults.as_said(root, named) if run.values.defaulted else given
            run.record.fingerprint = ".".join(fingerprint(said))
        if self.known and self.known.fingerprint != run.record.fingerprint and self.known.result is None:
            # The run's own code changed an argument in place, or a validator gives something new each time.
            first = run.values.read_result(self.known.arguments)
            if not run.values.lost:
                root.arguments |= first
                root.encoded = run.values.encode(root.arguments)
        return root

    async def _claim(self, run: Run, root: Call) -> None:
        """A run that nobody has named is new, so its row can wait for its first write."""
        self._join(run, root)
        if self.options.id or self.known:
            check = not (self.options.resuming or self.known)
            large = run.values.take_blobs()
            run.record = await self.gate.journal.claim(run.record, large, check_arguments=check)
            run.written = True

    async def _hand_over(self, handover: Handover) -> Handover:
        root, run = handover.root, handover.root.run
        self._join(run, root)
        await handover.begin(first=self.known is None)
        self.known = run.record
        if run.record.status not in FINISHED:
            if self.options.on_open:
                self.options.on_open(run)
            root.record = new_record(root, ROOT, root.encoded)
            run.show(root)
        return handover

    def _join(self, run: Run, root: Call) -> None:
        record, options, journal = run.record, self.options, self.gate.journal
        if not options.id and options.join and self._may_join(root):
            caller = (record.tenant, record.project, record.principal, record.name, record.fingerprint)
            record.joinable = digest(dumps(caller))
            for found in () if self.known else runs.to_join(journal.db, record.joinable):
                if not self._has_its_caller(found):
                    self.known, record.id = found, found.id
                    if options.on_join:
                        options.on_join(found.id)
                    break

    def _may_join(self, root: Call) -> bool:
        """A served flow that is called by name joins too. A read joins only to pick up a decision."""
        operation, by_name = root.operation, self.options.factory and not self.options.kind
        if root.run.record.kind != "call" and not by_name:
            return False
        return self._is_looked_for(operation)

    def _is_looked_for(self, operation: Operation) -> bool:
        return operation.effect is not Effect.READ or self.gate.policy.may_ask(
            operation.name, operation.approval, operation.server
        )

    def _has_its_caller(self, run: RunRecord) -> bool:
        """Then an equal call is a second one. A run that has waited, or was left, is still this caller's."""
        journal = self.gate.journal
        if run.status != "running":
            return run.sender is not None and journal.owners.in_touch(run.sender)
        if run.kind == "run" and (caller := handovers.caller_of(journal.db, run.key)):
            return not approvals.of_run(journal.db, run.key) and journal.owners.in_touch(caller)
        first_go = run.epoch == 1 and run.due_at is None and not approvals.of_run(journal.db, run.key)
        return first_go and journal.owners.in_touch(run.owner)

    def _load(self, run: Run, root: Call) -> None:
        if run.record.kind == "run":
            run.fields = Fields(run, root.operation.owner)
        if not run.written or not (records := calls.of_run(self.gate.journal.db, run.record.key)):
            return
        run.recording = (self.options.recording or Recording)(run, records)
        run.ticks = itertools.count(run.recording.last_tick + 1)
        doubts = (record.attempt or "" for record in records if record.status == "unknown")
        run.doubts = {doubt.id for doubt in still_pending(self.gate, doubts)}

    async def _recorded_outcome(self, run: Run, root: Call) -> Any:
        record, journal, owner = run.record, self.gate.journal, root.operation.owner
        if record.joinable and self.options.join:
            run.values.read_result(record.result)  # if that fails, the caller's next try must still join
            columns = handed_over(journal, delivery := self.options.delivery)
            writing = journal.db.write(lambda tx: runs.update(tx, record.key, **columns))
            await (delivery.hold(record, writing) if delivery else writing)
        hand_built = isinstance(self.target, Operation) and owner is not None
        if hand_built and record.kind == "run" and not seats.has_served(owner, record.nonce):
            restore_fields(run, root)
            seats.note_served(owner, record.nonce)
        if record.error is not None:
            raise run.values.read_error(record.error)
        if root.operation.effect is Effect.ONCE and approvals.of_run(journal.db, record.key):
            return unknown.result_of(root, record.result)
        return run.values.read_result(record.result)


class _Paused(Exception):
    def __init__(self, pending: list[ApprovalRecord]) -> None:
        self.pending = pending


class _HandedOver(Exception):
    """Ends the stretch first, so that following a run holds no thread and no agent."""

    def __init__(self, handover: Handover) -> None:
        self.handover = handover


def restore_fields(run: Run, root: Call) -> None:
    """A script that runs again goes on to use its agent, so the agent is left as the run left it."""
    records = calls.with_state(run.gate.journal.db, run.record.key)
    if records and records[0].parent is None:
        run.fields = Fields(run, root.operation.owner)
        root.record = replace(records[0])
        run.fields.begin(root)
        for record in sorted((r for r in records if r.finish), key=lambda record: record.finish or 0):
            run.fields.restore(record)


@lru_cache(maxsize=256)
def _stored_principal(principal: Principal) -> str:
    return dumps(principal.stored())
