"""The journal: who owns each run, and the changes to a run that span several tables."""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from ferrule.core.bridge import block
from ferrule.core.errors import Conflict, NotFound, RunOwned, nearest
from ferrule.journal import approvals, blobs, budgets, calls, handovers, resumes, runs
from ferrule.journal.offloading import Offloader
from ferrule.journal.owners import Owners, describe_owner
from ferrule.journal.records import FINISHED, ApprovalRecord, CallRecord, RunRecord, check_id
from ferrule.journal.values import Values
from ferrule.store.database import open_database
from ferrule.store.files import FileStore
from ferrule.store.home import prepare_home
from ferrule.store.moves import check_not_left
from ferrule.store.objects import configured_bucket, objects_of
from ferrule.store.vault import Vault
from ferrule.store.writer import JournalAway, Transaction

if TYPE_CHECKING:
    from ferrule.store.postgres.database import PostgresDatabase


class Journal:
    def __init__(self, home: Path, database: str | None = None) -> None:
        prepare_home(home)
        self.home = home
        self.db = open_database(home, database)
        self.stranded: set[tuple[str, int]] = set()
        """Runs that this process has stopped, but could not write down as stopped: each nonce and epoch."""
        try:
            check_not_left(self.db, home)
            self.vault = Vault(home, self.db, adopt=database != "")
            self.bucket = None if database == "" else configured_bucket()
            self.owners = self._owners()
        except BaseException:
            self.db.close()
            raise
        self.objects = objects_of(home, self.bucket)
        self.read_blob = partial(blobs.get, self.db, bucket=self.bucket)
        self.offloader = Offloader(self.db, self.bucket) if self.bucket else None

    def _owners(self) -> Owners:
        if self.db.dialect == "sqlite":
            return Owners(self.home)
        from ferrule.journal.leases import Leases

        return Leases(self.home, cast("PostgresDatabase", self.db), lambda: block(self._release_stranded()))

    def values(self) -> Values:
        return Values(self.vault, self.read_blob)

    def files(self, tenant: str) -> FileStore:
        return FileStore(self.db, self.objects, tenant)

    def close(self) -> None:
        if self.offloader and not self.db.inherited:
            self.offloader.close()
        self.db.close()
        if not self.db.inherited:  # a forked child must not give up its parent's runs
            self.owners.close()

    def find(self, tenant: str, project: str, id: str) -> RunRecord:
        """The project's run of that id, or else the only one that any project has."""
        check_id("a run id", id)
        if run := runs.named(self.db, tenant, project, id):
            return run
        elsewhere = runs.named_anywhere(self.db, tenant, id)
        if len(elsewhere) == 1:
            return elsewhere[0]
        if elsewhere:
            projects = ", ".join(run.project for run in elsewhere[:5])
            raise NotFound(f"several other projects have a run {id}: {projects}. Choose one with -C")
        known = (run.id for run in runs.listing(self.db, tenant, project, limit=200))
        raise NotFound(f"there is no run {id}{nearest(id, known)}")

    async def claim(
        self, wanted: RunRecord, large: Mapping[str, bytes], *, check_arguments: bool
    ) -> RunRecord:
        """Create the run, or take over the one of that id. A finished run is returned as it is."""
        me, claimed = self.owners.me, wanted

        def claim(tx: Transaction) -> RunRecord:
            nonlocal claimed
            if key := runs.insert_if_new(tx, wanted):
                blobs.put(tx, key, large)
                return (claimed := replace(wanted, key=key))
            run = _same_as(tx, wanted, check_arguments)
            if run.status in FINISHED:
                return run
            if run.owner and self.owners.alive(run.owner) and (run.nonce, run.epoch) not in self.stranded:
                raise RunOwned(f"run {run.id} is being carried out by {describe_owner(run.owner)}")
            _abandon(tx, run, self.owners.may_be_running(run.owner))
            runs.take(tx, run.key, me, "running")
            resumes.note(tx, run.key, run.epoch)
            runs.update(tx, run.key, budget=wanted.budget or run.budget)
            claimed = runs.locked(tx, run.key) or wanted
            return claimed

        wanted.owner = me
        try:
            return await self.db.write(claim)
        except JournalAway:
            self.strand(claimed)  # it may have been committed
            raise

    async def queue(
        self,
        wanted: RunRecord,
        large: Mapping[str, bytes],
        terms: Mapping[str, Any],
        *,
        check_arguments: bool,
    ) -> RunRecord:
        """As `claim`, but it is left due, for a worker. One that is under way or waits stays as it is."""
        me = self.owners.me

        def queue(tx: Transaction) -> RunRecord:
            if key := runs.insert_if_new(tx, new := replace(wanted, due_at=time.time())):
                blobs.put(tx, key, large)
                handovers.put(tx, key, me, terms)
                return replace(new, key=key)
            run = _same_as(tx, wanted, check_arguments)
            if run.status in ("interrupted", "capped", "diverged"):
                runs.take(tx, run.key, None, "running")
                runs.update(tx, run.key, budget=wanted.budget or run.budget, due_at=time.time())
                handovers.put(tx, run.key, None, terms)
            elif run.status == "waiting" and run.owner is None and approvals.any_unknown(tx, run.key):
                runs.update(tx, run.key, due_at=time.time())  # its tools may be able to reconcile by now
            return runs.locked(tx, run.key) or wanted

        return await self.db.write(queue, durable=True)

    async def interrupt(self, key: int, error: str | None = None, *, epoch: int | None = None) -> None:
        """Take a run from its worker, or out of the queue, until somebody resumes it."""

        def interrupt(tx: Transaction) -> None:
            run = runs.locked(tx, key)
            if run and run.status not in FINISHED and epoch in (None, run.epoch):
                doubtful = cut_off(tx, key, "the run was stopped while the call was running", run.owner)
                waits = doubtful or (run.status == "waiting" and error is None)
                runs.take(tx, key, None, "waiting" if waits else "interrupted")
                runs.update(tx, key, error=error, due_at=(run.due_at or time.time()) if waits else None)

        await self.db.announce(interrupt)

    def strand(self, run: RunRecord) -> None:
        self.stranded.add((run.nonce, run.epoch))

    async def sweep(self) -> None:
        """Write down what dead processes left, so that statuses are true and unknown outcomes show."""
        for owner in {*runs.owners(self.db), *budgets.holders(self.db)}:
            if not self.owners.alive(owner):
                await self.db.write(partial(self._bury, owner=owner))

    def _bury(self, tx: Transaction, owner: str) -> None:
        if self.owners.alive(owner):  # it was only late
            return
        budgets.forfeit(tx, owner)
        lingers = self.owners.may_be_running(owner)
        for run in runs.owned_by(tx, owner):
            _release(tx, run, lingers)
        self.db.signal(tx)

    async def _release_stranded(self) -> None:
        """Or they would stay with this process, which is alive, and no other could carry them on."""

        def release(tx: Transaction) -> None:
            for run in runs.owned_by(tx, self.owners.me):
                if (run.nonce, run.epoch) in stranded:
                    _release(tx, run, lingers=True)

        if stranded := set(self.stranded):
            await self.db.announce(release)
            self.stranded -= stranded

    async def cancel(self, key: int, error: str) -> list[tuple[RunRecord, list[CallRecord]]]:
        """Stop a run and its children. Gives each with the calls that it had in flight."""

        def cancel(tx: Transaction, run: RunRecord | None) -> list[tuple[RunRecord, list[CallRecord]]]:
            if run is None:
                return []
            stopped = []
            if run.status not in FINISHED:
                in_flight = [call for call in calls.running(tx, run.key) if call.effect != "flow"]
                cut_off(tx, run.key, "the run was cancelled while the call was running", run.owner)
                approvals.withdraw(tx, run.key)
                runs.take(tx, run.key, None, "cancelled")
                runs.update(tx, run.key, error=error, joinable=None)
                stopped.append((run, in_flight if run.owner else []))
            return stopped + [entry for child in runs.children(tx, run.key) for entry in cancel(tx, child)]

        await self.sweep()
        return await self.db.announce(lambda tx: cancel(tx, runs.locked(tx, key)))

    async def accept_late(
        self, attempt: str, result: str | None, error: str | None, large: Mapping[str, bytes]
    ) -> None:
        """Take an outcome that arrived after its call was cut off as evidence, whoever owns the run."""

        def accept(tx: Transaction) -> None:
            if (doubt := approvals.locked(tx, attempt)) is None:
                return
            if doubt.status == "pending" or (doubt.status == "retry" and doubt.used_at is None):
                blobs.put(tx, doubt.run, large)
                approvals.end_attempt(tx, attempt)
                settle(tx, doubt, "its late outcome", result=result, error=error)
            else:
                approvals.end_attempt(tx, attempt, f"it {'failed' if error else 'completed'} later")

        await self.db.announce(accept)

    async def prune(self, tenant: str, project: str | None, before: float) -> int:
        """Remove finished runs, a few at a time so that other writers are not held up."""
        count = last = 0
        while keys := runs.prunable(self.db, tenant, project, before, last):
            await self.db.write(partial(_remove, keys=keys))
            count, last = count + len(keys), keys[-1]
        return count


def cut_off(tx: Transaction, run: int, why: str, owner: str | None) -> bool:
    """Turn the run's running `once` calls into unknown outcomes. True if it had any."""
    approvals.withdraw_questions(tx, run)
    cut = [call for call in calls.running(tx, run) if call.effect == "once"]
    for call in cut:
        call.status = "unknown"
        calls.put(tx, run, call)
        approvals.insert(tx, approvals.unknown_outcome(run, call, why, owner))
    return bool(cut)


def settle(
    tx: Transaction,
    doubt: ApprovalRecord,
    by: str,
    *,
    result: str | None = None,
    error: str | None = None,
    reason: str | None = None,
) -> None:
    """Record what came of a call that was cut off. If it was all there is to its run, that ends too."""
    approvals.decide(
        tx, doubt.id, "failed" if error else "done", by, reason=reason, result=result, error=error
    )
    call, run = calls.locked(tx, doubt.run, doubt.call), runs.locked(tx, doubt.run)
    if call and run and call.parent is None and run.owner is None and run.status not in FINISHED:
        call.status, call.result, call.error = "failed" if error else "completed", result, error
        calls.put(tx, run.key, call)
        runs.update(tx, run.key, status=call.status, result=result, error=error)


def _same_as(tx: Transaction, wanted: RunRecord, check_arguments: bool) -> RunRecord:
    """The run that has its id already."""
    run = runs.locked_named(tx, wanted)
    assert run is not None
    if run.name != wanted.name:
        raise Conflict(f"run {run.id} is a run of {run.name}, not of {wanted.name}. Choose another id.")
    if check_arguments and run.fingerprint != wanted.fingerprint:
        raise Conflict(f"run {run.id} was started with other arguments. Repeat them, or choose another id.")
    return run


def _abandon(tx: Transaction, run: RunRecord, lingers: bool) -> bool:
    """Cut off what the run's owner was doing. One that `lingers` is not known to be dead."""
    if lingers:
        return cut_off(tx, run.key, "its process lost touch while the call was running", run.owner)
    return cut_off(tx, run.key, "the process ended while the call was running", None)


def _release(tx: Transaction, run: RunRecord, lingers: bool) -> None:
    doubtful = _abandon(tx, run, lingers)
    runs.take(tx, run.key, None, "waiting" if doubtful or run.status == "waiting" else "interrupted")
    runs.update(tx, run.key, due_at=time.time())  # its tools may be able to reconcile


def _remove(tx: Transaction, keys: list[int]) -> None:
    theirs = {id for key in keys if (run := runs.locked(tx, key)) for id in budgets.chain(run.budget)}
    for key in keys:
        for forget in (
            blobs.forget,
            approvals.delete,
            calls.delete,
            handovers.delete,
            resumes.delete,
            runs.delete,
        ):
            forget(tx, key)
    budgets.forget_unused(tx, theirs)
