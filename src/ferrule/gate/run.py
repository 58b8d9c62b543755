"""A run while this process owns it: the calls in flight, its writes, and how it halts."""

from __future__ import annotations

import asyncio
import itertools
import logging
import threading
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NoReturn

from ferrule.core.bridge import Latch, wait
from ferrule.core.errors import Lost, RunCancelled, RunOwned
from ferrule.core.principal import Principal
from ferrule.gate.lanes import Lane
from ferrule.journal import blobs, calls, runs
from ferrule.journal.records import RunRecord, RunStatus
from ferrule.journal.values import Values
from ferrule.store.writer import JournalAway, JournalUnwritable, Transaction

if TYPE_CHECKING:
    from ferrule.gate.call import Call
    from ferrule.gate.fields import Fields
    from ferrule.gate.gate import Gate
    from ferrule.gate.options import RunOptions
    from ferrule.gate.placement import Handover
    from ferrule.gate.recording import Recording

log = logging.getLogger("ferrule")

MAX_YIELDS = 16

Work = Callable[[Transaction, int], object]
"""Part of a run's write. It is given the run's key."""


class Released(asyncio.CancelledError):
    """Unwinds the code of a run that has halted. Catching it changes nothing: no further call starts."""


@dataclass(frozen=True, slots=True)
class Halt:
    status: RunStatus
    error: BaseException | None
    grace_s: float | None
    """How long running effects may take to finish. With none, as long as they need."""


class Run:
    recording: Recording | None = None
    fields: Fields | None = None
    halt: Halt | None = None
    lane: Lane | None = None
    root: Call | None = None
    outer: Run | None = None
    """The run inside which this one was started."""
    handover: Handover | None = None
    """If it is for a worker to carry out, and is only followed here."""
    finished = False
    taken_away = False
    fragile = False
    """Whether it holds a live object that a resume would lose, so that it had better wait in place."""
    queued: Latch | None = None
    """Set once it has its turn. Until then its clock stands still, and thousands like it cost nothing."""
    last_delivery: Latch | None = None
    _last_served: asyncio.Task[Any] | None = None
    interrupted: Callable[[], bool] = staticmethod(lambda: False)
    """Whether the run's caller has been cancelled."""
    moves = 0
    """Goes up whenever a call starts or ends, so that a standstill can be told from progress."""

    def __init__(self, gate: Gate, record: RunRecord, principal: Principal, options: RunOptions) -> None:
        self.gate = gate
        self.record = record
        self.principal = principal
        self.options = options
        self.limits = options.limits or gate.limits
        self.values = Values(gate.journal.vault, self.read_blob)
        self.ticks = itertools.count(1)
        self.active: dict[Call, None] = {}
        self.costly: set[Call] = set()
        """The `once` and model calls that have started, and whose outcome is not yet recorded."""
        self.doubts: set[str] = set()
        """Its unknown outcomes. No new effect starts while there are any."""
        self.awaited: list[str] = []
        """The approvals and unknown outcomes that its calls are waiting on."""
        self.goes_on_at: list[float] = []
        """When it is due again if it is released now, whatever people decide."""
        self.announced: set[str] = set()
        self.cleanups: list[Callable[[], Awaitable[None]]] = []
        """Closes what the run's tools opened, when it ends or is released."""
        self.lock = threading.Lock()
        self.halted = Latch()
        self.ended = Latch()
        self._settled = Latch()
        self.written = False
        """Whether its row exists, or a write that adds it has been tried."""

    async def write(self, call: Call | None, work: Work | None = None, *, durable: bool = False) -> None:
        """Commit the call's row with any ancestors that have none yet, unless the run was taken away."""
        unwritten = [call] if call else []
        while call and (call := call.parent) and not call.recorded:
            unwritten.append(call)
        record, large = self.record, self.values.take_blobs()
        first, self.written = not self.written, True
        if not record.key and record.status == "running":
            record.owner = self.gate.journal.owners.me

        def commit(tx: Transaction) -> int:
            if key := record.key:
                runs.fence(tx, record)
            else:
                earlier = None if first else runs.locked_named(tx, record)
                if earlier:
                    runs.fence(tx, replace(record, key=earlier.key))
                key = earlier.key if earlier else runs.insert(tx, record)
            for each in unwritten:
                calls.put(tx, key, each.record)
            blobs.put(tx, key, large)
            if work:
                work(tx, key)
            return key

        try:
            record.key = await self.gate.journal.db.write(commit, durable=durable, order=self)
        except runs.Fenced:
            self.taken_away = True
            self.notice_takeover()
            raise Released from None
        except JournalUnwritable as error:
            self.values.blobs.update(large)
            self.stop("interrupted", error, grace_s=0)
            raise Released from None
        except Exception:
            self.values.blobs.update(large)  # the work refused, and a later write still needs them
            raise
        for each in unwritten:
            each.recorded = True

    def read_blob(self, digest: str) -> bytes:
        """Code that took an unreadable result for a failed call might repeat it, so the run stops first."""
        try:
            return self.gate.journal.read_blob(digest)
        except (JournalAway, Lost) as error:
            for run in (self, self.outer):
                if run and not run.finished:
                    run.stop("interrupted", error)
            raise

    async def stop_unread(self, call: Call, why: Exception) -> NoReturn:
        """For the same reason, when today's classes or key cannot read the result."""
        self.stop("interrupted", Lost(f"the recorded result of {call.name} cannot be read: {why}"))
        await self.unwind(call)

    async def yield_before(self, call: Call) -> None:
        """Let the run's other tasks go as far as they can before this call's caller gets its outcome.

        Otherwise their course would depend on how soon one outcome follows another, which a replay does
        not repeat. A sandbox sees to this itself.
        """
        if call.task is self._last_served or not call.parent or call.parent.operation.kind == "cell":
            return
        loop = asyncio.get_running_loop()
        for _ in range(MAX_YIELDS):
            if not getattr(loop, "_ready", True):  # only asyncio's own loop shows that it is idle
                break
            await asyncio.sleep(0)
        self._last_served = call.task

    def notice_interruption(self, interruption: BaseException) -> None:
        """A closing loop cancels all tasks at once, so a call may hear of it before its supervisor."""
        if self.interrupted() and not self.halted.is_set:
            self.stop("interrupted", interruption, grace_s=0)

    def notice_takeover(self) -> None:
        """Halt if the run has been cancelled, or given to another owner."""
        mine = self.record
        try:
            now = runs.get(self.gate.journal.db, mine.key) if mine.key else mine
        except JournalAway:
            if not self.taken_away:
                return  # if it has been, its next write is fenced
            now = replace(mine, epoch=0)
        if now is None or now.nonce != mine.nonce or now.status == "cancelled":
            self.stop("cancelled", RunCancelled(f"run {mine.id} was cancelled"), grace_s=0)
        elif now.epoch != mine.epoch:
            self.stop("interrupted", RunOwned(f"run {mine.id} was taken over by another process"), grace_s=0)

    def stop(
        self, status: RunStatus, error: BaseException | None = None, grace_s: float | None = None
    ) -> None:
        """Start no more calls. The first reason stands, unless a later one is in more of a hurry."""
        earlier = self.halt
        if earlier is None or (
            grace_s is not None and (earlier.grace_s is None or grace_s < earlier.grace_s)
        ):
            self.halt = Halt(status, error, grace_s)
        self.halted.set()
        if grace_s == 0:
            self.ended.set()
        self._wake_drain()

    @property
    def unwritable(self) -> bool:
        return self.halt is not None and isinstance(self.halt.error, JournalUnwritable)

    def stopping(self, call: Call) -> Latch:
        """Is set once this call should go no further."""
        return self.ended if call.sheltered else self.halted

    async def check(self, call: Call) -> None:
        if self.stopping(call).is_set:
            await self.unwind(call)

    async def unwind(self, call: Call) -> NoReturn:
        """Unwinding cancels what is around the call, so it waits until no effect would be cut off."""
        if not call.holds_loop and not call.sheltered:
            await self.drain()
        raise Released

    async def drain(self) -> None:
        while not self.ended.is_set:
            settled = self._settled
            if not self.costly:
                return
            if not await wait(settled, self.ended, timeout=self.halt.grace_s if self.halt else None):
                self.ended.set()

    def settle(self, call: Call) -> None:
        """The call can no longer be cut off."""
        if call in self.costly:
            self.costly.discard(call)
            if not self.costly:
                self._wake_drain()

    def busy(self) -> bool:
        """Whether anything is running besides flows that wait."""
        return any(_at_work(call) for call in list(self.active))

    def stalled(self) -> bool:
        """Whether every call is waiting, if only for the calls that it has made."""
        active = list(self.active)
        parents = {call.parent for call in active}
        return not any(_at_work(call) for call in active if call.computing or call not in parents)

    def show(self, call: Call) -> None:
        for observer in (*self.gate.observers, self.options.observer):
            try:
                if observer:
                    observer(call)
            except Exception:
                log.exception("an observer of run %s failed", self.record.id)

    def _wake_drain(self) -> None:
        latch, self._settled = self._settled, Latch()
        latch.set()


def _at_work(call: Call) -> bool:
    return call.working or (call.computing is not None and call.computing())
