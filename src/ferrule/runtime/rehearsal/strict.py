"""A recording that runs nothing for real, enters finished flows again, and stops at the first difference."""

from __future__ import annotations

import json
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, NoReturn

from ferrule.core.bridge import blocking
from ferrule.core.codec import Json
from ferrule.core.errors import Diverged, InvalidCall
from ferrule.core.operation import Effect
from ferrule.core.response import message_of
from ferrule.gate.call import Call
from ferrule.gate.recording import FINISHED, Recording
from ferrule.gate.run import Released, Run
from ferrule.gate.stages.validate import finalise
from ferrule.journal.calls import refusal_of
from ferrule.journal.records import CallRecord
from ferrule.runtime.rehearsal.comparison import Comparison, agrees, holds_a_mask, key_of
from ferrule.runtime.rehearsal.masking import Mask
from ferrule.runtime.rehearsal.report import Difference, Kind, Step

PATIENCE_S = 1.5
MAX_PATIENCE_S = 30.0


class Strict(Recording):
    """Calls are matched by their masked, final arguments, since an exported file holds no digests."""

    difference: Difference | None = None
    compared = 0
    unchecked = 0

    def __init__(self, run: Run, records: list[CallRecord], mask: Mask) -> None:
        super().__init__(run, records)
        self.compare = Comparison(run.gate.journal, mask)
        self._was = {record.id: replace(record) for record in records}
        """The run changes the rows of the unfinished flows that it enters."""
        self._root = self._was[records[0].id]
        self._arguments = {record.id: self.compare.recorded(record.arguments) for record in records}
        self._alike: dict[tuple[int | None, str, str], deque[CallRecord]] = defaultdict(deque)
        self._unmade: dict[int | None, dict[int, CallRecord]] = defaultdict(dict)
        for record in records:
            self._alike[record.parent, _name(record), key_of(self._arguments[record.id])].append(record)
            self._unmade[record.parent][record.id] = record
        self._entered: set[int] = set()
        self._outcomes: dict[int, tuple[Any, Exception | None]] = {}
        self._refusals: dict[Call, str] = {}
        self._strangers: dict[Call, Json] = {}
        """Calls that the recording does not have, with their arguments. None of them ever starts."""
        # A call that was abandoned before it had an outcome took a tick, and may have left no row.
        self._gapless = len(self._events) == self.last_tick

    def claim(self, call: Call, identity: str) -> CallRecord | None:
        with self._lock:
            record = self.records[self._root.id] if call.parent is None else self._match(call)
            if record is None:
                return None
            if call.parent and _in_sequence(call):
                earlier = self._next_under(call.parent.record.id)
                if earlier and (earlier.finish or record.id) < record.id:
                    self._missing(earlier, self._step(record))
            del self._unmade[record.parent][record.id]
            self.compared += self.difference is None
            if call.operation.effect is Effect.FLOW and call not in self._refusals and _ran(record):
                self._entered.add(record.id)
            else:
                for below in self.below(record):
                    self.unchecked += 1
                    self._leave(below)
            if record.status == "cancelled":
                self._happen(record.finish)
            return super().claim(call, record.identity)

    def answers(self, call: Call) -> bool:
        return super().answers(call) and self.difference is None

    def enters_again(self, record: CallRecord) -> bool:
        return record.id in self._entered

    async def value_of(self, call: Call, repeat: Callable[[], Awaitable[Any]]) -> Any:
        """A flow gives today's own objects. A read is never repeated, even for a live object."""
        if call.record.id not in self._outcomes:
            return self.run.values.read_result(call.record.result)
        value, error = self._outcomes.pop(call.record.id)
        if error is not None:
            raise error
        return value

    async def admit(self, call: Call) -> None:
        if self.run.halt:
            raise Released
        if call.record.id in self._entered:
            call.resumed = True
            return
        if call in self._strangers and call.parent:
            parent = self._was[call.parent.record.id]
            announced = (
                call.operation.effect in (Effect.ONCE, Effect.IDEMPOTENT) and call.operation.kind == "tool"
            )
            certain = parent.status in FINISHED and (self._gapless or announced)
            if certain or (_in_sequence(call) and (self._unmade[parent.id] or parent.status in FINISHED)):
                self._stranger(call)
                raise Released
        try:
            await self.hold(call)
        finally:
            self._strangers.pop(call, None)

    async def hold(self, call: Call) -> NoReturn:
        """The recording has no outcome to give. Unless the code cancels the call, the replay ends first."""
        if call.holds_loop:  # nothing else can be played while it waits
            self._end()
        await self._wait(call, self.run.ended)
        raise Released

    async def conclude(self, call: Call, value: Any, error: Exception | None) -> None:
        if (was := self._was.get(call.record.id)) is None:
            return
        today, shown = self.compare.outcome_of_today(call.name, value, error)
        recorded, recorded_shown = self.compare.outcome(was.name, was.result, was.error)
        differs = was.status in FINISHED and today != recorded
        with self._lock:
            # What a flow left running in the background may come after its end.
            unmade = (r for r in self._unmade[was.id].values() if r.id < (was.finish or self.last_tick + 1))
            if expected := next(unmade, None):
                self._missing(expected, shown if differs or error else None)
            elif differs and call.parent is None:
                self._differ("result", "the run ends in another way", was, recorded_shown, shown)
            elif differs:
                what = "a cell" if was.kind == "cell" else was.name
                self._differ("outcome", f"{what} comes out differently", was, recorded_shown, shown)
            elif was.status in FINISHED:
                self._outcomes[was.id] = value, error
            if call.parent is None and (left := self._first_unmade()):
                self._missing(left, None)
        if self.run.halt:
            raise Released

    def report(self, difference: Difference) -> None:
        if self.difference is None and not self.run.halt:
            if self.run.values.lost:
                lost = "an earlier call returned a live object, which a recording does not hold"
                difference = replace(difference, message=f"{difference.message} ({lost})")
            self.difference = difference
        self._end()

    def _match(self, call: Call) -> CallRecord | None:
        assert call.parent is not None
        parent, name = call.parent.record.id, "model" if call.operation.kind == "model" else call.name
        supplied = self._supplied(call)
        try:
            finalise(call)
        except Exception as refusal:
            self._refusals[call] = message_of(refusal)
        final = supplied if call in self._refusals else self.compare.today(call.arguments)
        for arguments in (final, supplied):
            alike = self._alike.get((parent, name, key_of(arguments)), deque())
            while alike and alike[0].id not in self._unmade[parent]:
                alike.popleft()
            if alike and self._fits(call, alike[0], supplied, final, exact=arguments is final):
                return self._checked(call, alike[0], supplied)
        for record in self._unmade[parent].values():
            if _name(record) == name and self._fits(call, record, supplied, final):
                return self._checked(call, record, supplied)
        self._strangers[call] = final
        return None

    def _supplied(self, call: Call) -> Json:
        secret = call.operation.signature.secret_parameters
        supplied = self.compare.today(call.supplied)
        return supplied | {name: {"$": "secret"} for name in secret if call.supplied.get(name) is not None}

    def _fits(
        self, call: Call, record: CallRecord, supplied: Json, final: Json, *, exact: bool = False
    ) -> bool:
        recorded = self._arguments[record.id]
        if exact or (refusal_of(record) == "invalid" and key_of(recorded) == key_of(supplied)):
            return True
        if call in self._refusals:
            return True  # it has no final arguments to tell by
        again = final
        with suppress(InvalidCall):
            again = self.compare.today(call.operation.signature.validate(call.name, call.supplied))
        # A parameter that was added since, and is left at its default, changes nothing that was asked for.
        names = recorded.keys() | (supplied.keys() & final.keys())
        known = names <= recorded.keys() & final.keys() & again.keys()
        return known and all(agrees(recorded[name], final[name], again[name]) for name in names)

    def _checked(self, call: Call, record: CallRecord, supplied: Json) -> CallRecord:
        refusal, was_refused = self._refusals.get(call), refusal_of(record) == "invalid"
        if refusal is not None and record.error is None and holds_a_mask(supplied):
            return record  # a mask need not pass for the secret that it stands for
        same_error = record.error is not None and json.loads(record.error)["message"] == refusal
        if refusal is not None and not (was_refused or same_error):
            today = self.compare.call(call.name, supplied, refusal)
            self._differ(
                "refused", f"today's {call.name} refuses its arguments", record, self._step(record), today
            )
        elif refusal is None and was_refused and record.error:
            before = replace(self._step(record), error=json.loads(record.error)["message"])
            message = f"today's {call.name} accepts arguments that it refused"
            self._differ("outcome", message, record, before, self.compare.call(call.name, supplied))
        return record

    def _stranger(self, call: Call) -> None:
        assert call.parent is not None
        today = self.compare.call(call.name, self._strangers[call], self._refusals.get(call))
        if call.operation.kind == "model" and (
            events := list(getattr(call.parent.operation.owner, "events", ()))
        ):
            today = self.compare.call("the model", self.compare.today({"told": events[-1].text}))
        unmade = list(self._unmade[call.parent.record.id].values())
        together = [r for r in unmade if r.id < (unmade[0].finish or self.last_tick + 1)]
        if namesake := next((record for record in together if record.name == call.name), None):
            message = f"{call.name} is called with other arguments"
            self._differ("arguments", message, namesake, self._step(namesake), today)
            return
        within = [above.name for above in reversed(call.ancestors())]
        message = f"today's code calls {_called(call.record)}, which the recording does not have here"
        recorded = self._step(unmade[0]) if unmade else None
        self.report(Difference(kind="added", message=message, within=within, recorded=recorded, today=today))

    def _missing(self, expected: CallRecord, today: Step | None) -> None:
        message = f"the recording has a call to {_called(expected)} here, which today's code does not make"
        self._differ("missing", message, expected, self._step(expected), today)

    def _differ(self, kind: Kind, message: str, at: CallRecord, recorded: Step, today: Step | None) -> None:
        within: list[str] = []
        above = self.records.get(at.parent or 0)
        while above:
            within.insert(0, above.name)
            above = self.records.get(above.parent or 0)
        self.report(
            Difference(
                kind=kind, message=message, within=within, call_id=at.id, recorded=recorded, today=today
            )
        )

    def _step(self, record: CallRecord) -> Step:
        return self.compare.call(record.name, self._arguments[record.id])

    def _next_under(self, parent: int) -> CallRecord | None:
        return next(iter(self._unmade[parent].values()), None)

    def _first_unmade(self) -> CallRecord | None:
        left = [record for id in self._entered if (record := self._next_under(id))]
        return min(left, key=lambda record: record.id, default=None)

    def _end(self) -> None:
        self.run.stop("diverged", Diverged("the replay is over"), grace_s=0)

    def _happen(self, *ticks: int | None) -> None:
        super()._happen(*ticks)
        if self.caught_up.is_set and self._root.status not in FINISHED:
            self._end()

    def _restore(self, record: CallRecord) -> None:
        """A flow that ran again has made its own changes."""
        if record.id not in self._entered:
            super()._restore(record)

    def _unstick(self, quiet_s: float) -> None:
        """Nothing is running, and what the recording has next has not happened."""
        with self._lock:
            if self.caught_up.is_set or self._next_tick() in self._turns or quiet_s < self._patience_now():
                return
            tick, record = self._events[self._cursor]
            place = record.parent if tick == record.id else record.id
            strangers = [call for call in self._strangers if hasattr(call, "record")]
            early = [self._was[r.id] for at, r in self._events[self._cursor :] if at in self._turns]
            if strangers:
                self._stranger(next((c for c in strangers if c.record.parent == place), strangers[0]))
            elif tick == record.id:
                self._missing(record, self._step(early[0]) if early else None)
            else:
                message = f"{record.name} does not end where it did"
                recorded = self.compare.outcome(record.name, record.result, record.error)[1]
                self._differ("outcome", message, record, recorded, self._step(early[0]) if early else None)

    def _patience_now(self) -> float:
        """A flow's own statements cannot be seen. They get as long as they may have taken before."""

        def moment(index: int) -> float:
            tick, record = self._events[index]
            was = self._was[record.id]
            return was.started_at if tick == was.id else was.finished_at or was.started_at

        last = self._cursor - 1
        while last > 0 and self._was[self._events[last][1].id].status == "cancelled":
            last -= 1
        return min(PATIENCE_S + 1.5 * max(moment(self._cursor) - moment(max(last, 0)), 0), MAX_PATIENCE_S)


def _name(record: CallRecord) -> str:
    """Any model may stand for another, or for none."""
    return "model" if record.kind == "model" else record.name


def _called(record: CallRecord) -> str:
    return "the model" if record.kind == "model" else record.name


def _ran(record: CallRecord) -> bool:
    """Whether it is a flow whose code was entered. A cell that was stopped would only be stopped again."""
    if record.effect != "flow" or record.status in ("waiting", "skipped", "unknown"):
        return False
    return not (record.status == "failed" and (record.kind == "cell" or refusal_of(record)))


def _in_sequence(call: Call) -> bool:
    """Whether its caller can make no other call until this one returns."""
    return call.holds_loop or (
        blocking() and call.parent is not None and call.parent.operation.mode == "sync"
    )
