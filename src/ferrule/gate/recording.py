"""What a resumed run did before, played back in the order it was committed.

Every start and every outcome has a tick. A cursor moves over them, and an outcome is delivered only
when all that came before it has happened again, so concurrent code takes the course it took.
"""

from __future__ import annotations

import asyncio
import threading
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager
from typing import Any, NoReturn

from ferrule.core.bridge import Latch, blocking, wait
from ferrule.core.codec import CodecError
from ferrule.core.errors import ConfigError, Diverged
from ferrule.core.operation import Effect
from ferrule.core.plain import plain
from ferrule.core.response import describe
from ferrule.gate.call import Call
from ferrule.gate.run import Run
from ferrule.journal.records import CallRecord
from ferrule.journal.views import summary

POLL_S = 0.05
PATIENCE_S = 0.25
MAX_PATIENCE_S = 30.0
REACTION_S = 0.01
"""Code that cancels a call because of another's outcome does so within this time."""
STARTED = ("running", "unknown", "completed", "failed")
FINISHED = ("completed", "failed")


class Recording:
    def __init__(self, run: Run, records: list[CallRecord]) -> None:
        self.run = run
        self.records = {record.id: record for record in records}
        self.unclaimed = {record.identity.partition(".")[0]: record for record in records}
        self.caught_up = Latch()
        self._children: dict[int | None, list[CallRecord]] = defaultdict(list)
        for record in records:
            self._children[record.parent].append(record)
        ticks = [(r.id, r) for r in records] + [(r.finish, r) for r in records if r.finish is not None]
        self._events = sorted(ticks, key=lambda event: event[0])
        self._cursor = 0
        self._happened: set[int] = set()
        self._unattended: set[int] = set()
        """Finished calls that no code waits for."""
        self._passed: list[CallRecord] = []
        """Those that the cursor has passed. Their changes to fields wait until the last caller has acted."""
        self._turns: dict[int, Latch] = {}
        self._held: dict[Call, Latch] = {}
        self._let_through: set[Call] = set()
        self._hurried = False
        self._moved_at = 0.0
        self._lock = threading.RLock()

    @property
    def last_tick(self) -> int:
        return self._events[-1][0] if self._events else 0

    def answers(self, call: Call) -> bool:
        return call.record.status in FINISHED

    def enters_again(self, record: CallRecord) -> bool:
        """A cell that was stopped is recorded as failed, and its sandbox did not outlive it."""
        return record.kind == "cell" and record.status == "completed"

    async def value_of(self, call: Call, repeat: Callable[[], Awaitable[Any]]) -> Any:
        """The recorded result. A live object is had again by repeating the read that gave it."""
        values = self.run.values
        try:
            lost, value = values.lost, values.read_result(call.record.result)
        except (CodecError, ConfigError) as error:
            await self.run.stop_unread(call, error)
        return await repeat() if values.lost > lost and call.operation.effect is Effect.READ else value

    def matters(self, record: CallRecord) -> bool:
        """Whether going on without this call would ignore something that was done, or paid for."""
        if record.status not in STARTED:
            return False
        return record.effect in ("once", "idempotent") or (record.kind == "model" and record.error is None)

    def claim(self, call: Call, identity: str) -> CallRecord | None:
        key, _, secret = identity.partition(".")
        with self._lock:
            record = self.unclaimed.get(key)
            if record is None or record.identity.partition(".")[2] not in ("", secret):
                return None
            del self.unclaimed[key]
            self._hurried = False
            call.recorded, call.resumed = True, record.status in STARTED
            if self.run.fields:
                self.run.fields.recognise(call, record)
            if record.status == "unknown" or (record.status in FINISHED and not self.enters_again(record)):
                for below in self.below(record):
                    self._leave(below)
            self._happen(record.id)
        return record

    @asynccontextmanager
    async def turn_of(self, call: Call) -> AsyncIterator[None]:
        """Entered when the call's outcome is next. A sync caller cannot wait, and is served out of turn."""
        record = call.record
        try:
            if blocking() or call.holds_loop:
                self.restore_passed()
                self._restore_below(record)
            else:
                if record.finish is not None and self._next_tick() < record.finish:
                    with self._lock:
                        turn = self._turns[record.finish] = Latch()
                        self._happen()
                    await self._wait(call, turn)
                await self.run.yield_before(call)
                self.restore_passed()
        except BaseException:
            with self._lock:
                self._leave(record)
                self._happen()
            raise
        try:
            self._unattended.discard(record.id)
            self._restore(record)
            yield
        finally:
            with self._lock:
                self._turns.pop(record.finish or 0, None)
                self._happen(record.finish)

    async def admit(self, call: Call) -> None:
        """Hold a call that is about to run for real until all that was recorded has been played."""
        record = call.record
        if record.status == "cancelled":
            await self._await_cancellation(call)
        if call.operation.effect is Effect.FLOW:
            return  # its own calls are still to be played
        if self._children.get(record.id) and (_repeatable(call) or call.middleware):
            self._let_through.add(call)
        else:
            await self._hold(call)

    async def admit_fully(self, call: Call) -> None:
        """It was admitted to make its recorded calls again, and is now about to act itself."""
        if call in self._let_through:
            self._let_through.discard(call)
            await self._hold(call)

    async def _hold(self, call: Call) -> None:
        if _is_effect(call) and not call.resumed and any(above.replayed for above in call.ancestors()):
            await self.diverge(call, self._next_that_matters())
        if self.caught_up.is_set:
            return
        if call.holds_loop:  # nothing else can be played while it waits
            if _is_effect(call) and not call.resumed and (expected := self._next_that_matters()):
                await self.diverge(call, expected)
            return
        self._held[call] = let_go = Latch()
        try:
            await self._wait(call, self.caught_up, let_go)
        finally:
            del self._held[call]

    async def conclude(self, call: Call, value: Any, error: Exception | None) -> None:
        """A call whose code has run again must have made the calls that it made before."""
        if self.caught_up.is_set or not call.dispatched:
            with self._lock:
                for below in self.below(call.record) if not self.caught_up.is_set else ():
                    self._leave(below)
                self._happen()
            return
        with self._lock:
            left = [r for r in self.below(call.record) if r.id not in self._happened]
            expected = min(filter(self.matters, left), key=lambda record: record.id, default=None)
            if expected is None:
                self._happen(*(tick for record in left for tick in (record.id, record.finish)))
        if expected:
            ending = f"raised {describe(error)}" if error else "ended"
            await self.diverge(call, expected, f"{call.name} {ending} without making it")
        if not call.replayed and call.parent and not (blocking() or call.holds_loop):
            self._held[call] = let_go = Latch()
            try:
                await self._wait(call, self.caught_up, let_go)
            finally:
                del self._held[call]

    async def diverge(self, call: Call, expected: CallRecord | None, instead: str = "") -> NoReturn:
        self._stop(expected, instead or f"today's code calls {self.describe(call.record)}")
        self.run.ended.set()
        await self.run.unwind(call)

    def describe(self, record: CallRecord) -> str:
        if record.kind == "model":
            return "the model"
        return summary(record.name, plain(self.run.values.read(record.arguments)))

    def below(self, record: CallRecord) -> Iterator[CallRecord]:
        stack = list(self._children.get(record.id, ()))
        while stack:
            yield (found := stack.pop())
            stack += self._children.get(found.id, ())

    def _stop(self, expected: CallRecord | None, instead: str) -> None:
        recorded = f"a call to {self.describe(expected)} next" if expected else "no further call there"
        advice = (
            "Resume it with the code that started it, or cancel it. If the code is unchanged, a flow has "
            "used its own clock or randomness: get those from a `read` tool."
        )
        if self.run.values.lost:
            advice = "An earlier call returned a live object, which was lost in the resume. Cancel the run."
        message = (
            f"run {self.run.record.id} has diverged: the journal has {recorded}, but {instead}. {advice}"
        )
        self.run.stop("diverged", Diverged(message))

    def _leave(self, record: CallRecord) -> None:
        if record.finish is not None and record.finish not in self._happened:
            self._unattended.add(record.id)
            self._happened.add(record.finish)
        self._happened.add(record.id)

    def _happen(self, *ticks: int | None) -> None:
        self._happened.update(tick for tick in ticks if tick is not None)
        self._moved_at = time.monotonic()
        while self._cursor < len(self._events):
            tick, record = self._events[self._cursor]
            if tick not in self._happened:
                if turn := self._turns.get(tick):
                    turn.set()
                return
            self._cursor += 1
            if tick == record.finish and record.id in self._unattended:
                self._unattended.discard(record.id)
                self._passed.append(record)
        self.caught_up.set()

    def restore_passed(self) -> None:
        with self._lock:
            while self._passed:
                self._restore(self._passed.pop(0))

    def _restore(self, record: CallRecord) -> None:
        if record.state and self.run.fields:
            self.run.fields.restore(record)

    def _restore_below(self, record: CallRecord) -> None:
        with self._lock:
            left = [below for below in self.below(record) if below.id in self._unattended]
            for below in sorted(left, key=lambda below: below.finish or 0):
                self._unattended.discard(below.id)
                self._restore(below)

    def _next_tick(self) -> float:
        return self._events[self._cursor][0] if self._cursor < len(self._events) else float("inf")

    def _next_that_matters(self) -> CallRecord | None:
        ahead = (record for _, record in self._events[self._cursor :])
        return next((r for r in ahead if r.id not in self._happened and self.matters(r)), None)

    async def _await_cancellation(self, call: Call) -> None:
        """The code cancelled this call before, as on a timeout, so it is given the time to do so again."""
        record = call.record
        try:
            if not self._children.get(record.id) and not call.holds_loop:
                call.working = True
                lasted = (record.finished_at or 0) - record.started_at
                await wait(self.run.stopping(call), timeout=max(lasted, 0) + 2 * PATIENCE_S)
        finally:
            call.working = False
            with self._lock:
                self._happen(record.finish)
        await self.run.check(call)
        record.status, record.finish, record.finished_at = "skipped", None, None

    async def _wait(self, call: Call, *latches: Latch) -> None:
        run = self.run
        moves, quiet_s = run.moves, 0.0
        while not any(latch.is_set for latch in latches):
            try:
                woken = await wait(*latches, run.stopping(call), timeout=POLL_S)
            except asyncio.CancelledError as interruption:
                run.notice_interruption(interruption)
                if not self._timed_out_waiting(call):
                    raise
                continue
            await run.check(call)
            # Counted in polls, not by the clock: an overloaded loop is not a run that is stuck.
            stuck = not woken and run.moves == moves and run.stalled()
            moves, quiet_s = run.moves, quiet_s + POLL_S if stuck else 0.0
            if stuck:
                self._unstick(quiet_s)

    def _timed_out_waiting(self, call: Call) -> bool:
        """Only the replay has made this call slow. Its caller must not take it for one that never ran."""
        has_outcome = call.record.status in (*FINISHED, "unknown")
        return has_outcome and not self.run.halted.is_set and time.monotonic() - self._moved_at > REACTION_S

    def _unstick(self, quiet_s: float) -> None:
        """Nothing is running and the next recorded call has not been made: skip it, or give up."""
        with self._lock:
            if self.caught_up.is_set or (tick := self._next_tick()) in self._turns:
                return
            record = self._events[self._cursor][1]
            patient = quiet_s < self._patience(record)
            if patient and not self._hurried:
                return
            unmade = [record, *self.below(record)] if tick == record.id else []
            held = [call for call, let_go in self._held.items() if not let_go.is_set]
            harmless = [call for call in held if not _is_effect(call) or call.dispatched]
            if unmade and not any(map(self.matters, unmade)):
                self._happen(*(t for skipped in unmade for t in (skipped.id, skipped.finish)))
            elif harmless:
                self._held[harmless[0]].set()
            elif patient:
                return
            else:
                made = f"calls {self.describe(held[0].record)}" if held else "does not make it"
                self._stop(self._next_that_matters(), f"today's code {made}")
            self._hurried = True
            self.run.moves += 1

    def _patience(self, record: CallRecord) -> float:
        """A flow's own statements cannot be seen. They get as long as they may have taken before."""
        parent = self.records.get(record.parent or 0)
        if parent is None or parent.kind == "cell":
            return PATIENCE_S
        tick, last = self._events[self._cursor - 1]
        # The time since the flow began may include waiting for a person. The gap before this call cannot.
        gap = record.started_at - (last.started_at if tick == last.id else last.finished_at or 0)
        longest = max(MAX_PATIENCE_S, gap if last.epoch == record.epoch else 0)
        return 2 * PATIENCE_S + 1.5 * min(max(record.started_at - parent.started_at, 0), longest)


def _is_effect(call: Call) -> bool:
    return call.operation.effect in (Effect.ONCE, Effect.IDEMPOTENT) or call.operation.kind == "model"


def _repeatable(call: Call) -> bool:
    return call.operation.effect is not Effect.ONCE
