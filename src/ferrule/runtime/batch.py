"""One run for each row of a file, several at once, under one cap on cost."""

from __future__ import annotations

import asyncio
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from ferrule.core.errors import ConfigError, Conflict, InvalidCall, RunOwned
from ferrule.core.operation import Operation
from ferrule.core.plain import digest
from ferrule.core.response import describe
from ferrule.gate.ambient import enclosing_call
from ferrule.gate.entry import FOLLOW_S
from ferrule.gate.inbox import Waiting
from ferrule.journal import budgets, runs
from ferrule.journal.budgets import CapReached, Dollars, to_dollars
from ferrule.journal.records import FINISHED, RunRecord, check_id
from ferrule.journal.views import run_view
from ferrule.runtime.batch_sheet import RowOutcome, RowStatus, Sheet
from ferrule.runtime.columns import Columns
from ferrule.runtime.rows import Row, read_rows

if TYPE_CHECKING:
    from ferrule.runtime.runtime import Runtime

MAX_ROWS = 1_000_000
MAX_CONCURRENCY = 256
DEFAULT_CONCURRENCY = 4
MAX_INTERRUPTED_IN_A_ROW = 20
MAX_PROBLEMS = 20

Rows: TypeAlias = str | os.PathLike[str] | Iterable[Mapping[str, Any]]


class Batch:
    """Making one reads and checks every row, and runs nothing. Iterating gives each row's outcome."""

    def __init__(
        self,
        runtime: Runtime,
        factory: Any,
        method: str | None,
        rows: Rows,
        *,
        id_field: str = "id",
        args: Mapping[str, Any] | None = None,
        name: str | None = None,
        tenant: str | None = None,
    ) -> None:
        if name is not None:
            check_id("a batch's name", name)
        self._runtime, self._tenant = runtime, tenant or runtime.tenant
        self._target, reference = runtime.target(factory, method)
        self._options = runtime.options(tenant=tenant, kind="run", factory=reference, wait=False)
        operation = self._target if isinstance(self._target, Operation) else self._target()
        # A finished run is only looked up, which needs no agent.
        self._lookup = replace(operation, owner=None)
        self._columns, self._sheet = Columns(operation, id_field, args or {}), Sheet()
        self._budget: str | None = None
        self._first_id = ""
        self._earlier_cost = self._interrupted_in_a_row = 0

        self.total = 0
        self.counts: Counter[RowStatus] = Counter()
        self.skipped = 0
        """How many rows had finished before."""
        self.stopped: str | None = None
        """Why no more rows were started."""
        self.cost = Decimal(0)
        """In US dollars, earlier attempts included. Under a cap, it is what counts against the cap."""
        self.max_cost: Decimal | None = None

        prefix = f"{name}:" if name else ""
        if isinstance(rows, str | os.PathLike):
            self._check(read_rows(Path(rows), id_field), prefix, str(rows), "line")
        else:
            self._check(_given(rows), prefix, "the batch", "row")

    @property
    def ignored_fields(self) -> list[str]:
        """Those that the method does not take."""
        return self._columns.ignored

    def __iter__(self) -> Iterator[RowOutcome]:
        return self._sheet.outcomes(None)

    def with_status(self, status: RowStatus) -> Iterator[RowOutcome]:
        return self._sheet.outcomes(status)

    async def run(
        self,
        concurrency: int = DEFAULT_CONCURRENCY,
        max_cost: Dollars | None = None,
        on_row: Callable[[RowOutcome], None] | None = None,
    ) -> None:
        """Cancelling it interrupts the runs in flight, and leaves the outcomes so far to be read."""
        if type(concurrency) is not int or not 1 <= concurrency <= MAX_CONCURRENCY:
            raise ConfigError(f"concurrency must be from 1 to {MAX_CONCURRENCY}, got {concurrency!r:.60}")
        if enclosing_call():
            raise Conflict("a batch cannot be started inside a run; call ferrule.run for each row")
        if max_cost is not None:
            await self._set_cap(budgets.cap_in(max_cost))
        self._read_balance()
        await self._pass("not_started", concurrency, on_row)
        while self.counts["running"] and not self.stopped:  # in another process, which may yet die
            await asyncio.sleep(FOLLOW_S)
            await self._pass("running", concurrency, on_row)

    def _check(self, rows: Iterator[Row], prefix: str, source: str, place: str) -> None:
        problems: list[str] = []
        for row in rows:
            if (count := self.total + 1) > MAX_ROWS:
                raise ConfigError(f"{source} has more than the limit of {MAX_ROWS:,} rows")
            self.total = self.counts["not_started"] = count
            try:
                id = prefix + self._columns.id_of(row)
                check_id("an id", id)
                if earlier := self._sheet.add(id, row):
                    raise InvalidCall(f"the id {id.removeprefix(prefix)} is on {place} {earlier} too")
                self._recall(id)
            except InvalidCall as problem:
                problems.append(f"{place} {row.line}: {problem}")
                if len(problems) == MAX_PROBLEMS:
                    problems.append("(the rest was not checked)")
                    break
        if problems:
            raise ConfigError("\n  ".join([f"nothing was run, as {source} has rows to mend:", *problems]))
        if self.total:
            self._columns.check(source)

    def _recall(self, id: str) -> None:
        """The budget is found through the rows' runs, so it outlasts renaming and editing the file."""
        self._first_id = self._first_id or id
        if (record := self._record(id)) and record.name == self._lookup.name:
            self._earlier_cost += record.cost
            if self._budget is None and (record.budget or "").startswith("batch-"):
                self._budget = record.budget

    async def _set_cap(self, cap: int) -> None:
        # Two processes that start on one file at once come to the same name.
        scope = repr((self._tenant, self._runtime.gate.project, self._lookup.name, self._first_id))
        budget = self._budget = self._budget or f"batch-{digest(scope)}"
        await self._runtime.journal.db.write(lambda tx: budgets.set_cap(tx, budget, cap, self._earlier_cost))

    async def _pass(
        self, status: RowStatus, concurrency: int, on_row: Callable[[RowOutcome], None] | None
    ) -> None:
        rows = self._sheet.rows(status)

        async def work() -> None:
            for id, row in rows:
                outcome = await self._carry_out(id, row, status)
                if outcome and on_row and outcome.status != "running":
                    on_row(outcome)
                await asyncio.sleep(0)  # a skipped row waits for nothing, and the loop has others to serve

        workers = [asyncio.create_task(work()) for _ in range(min(concurrency, self.counts[status]))]
        try:
            if workers:
                await asyncio.wait(workers, return_when=asyncio.FIRST_EXCEPTION)
        finally:
            for worker in workers:
                worker.cancel()
            ends = await asyncio.gather(*workers, return_exceptions=True)
        for end in ends:
            if isinstance(end, Exception):
                raise end

    async def _carry_out(self, id: str, row: Row, before: RowStatus) -> RowOutcome | None:
        earlier = self._record(id)
        finished = earlier is not None and earlier.status in FINISHED
        if self.stopped and not finished:
            return None
        options = replace(self._options, id=id, budget=self._budget)
        outcome, error = RowOutcome(id=id, line=row.line, status="failed"), None
        try:
            target = self._lookup if finished else self._target
            await self._runtime.gate.call(target, (), self._columns.arguments(row), options)
        except (Exception, SystemExit) as failure:
            error = failure
        except asyncio.CancelledError:
            with suppress(Exception):
                self._note(self._outcome(outcome, None, earlier), before)
            raise
        outcome = self._outcome(outcome, error, earlier)
        self._note(outcome, before)
        if not outcome.skipped:
            self._stop_if_hopeless(outcome, error)
        return outcome

    def _outcome(self, row: RowOutcome, error: BaseException | None, earlier: RunRecord | None) -> RowOutcome:
        record = self._record(row.id)
        if isinstance(error, RunOwned):
            return replace(row, status="running", error=describe(error))
        if record is None:
            return replace(row, error=describe(error)) if error else replace(row, status="not_started")
        run = run_view(self._runtime.journal.values(), record)
        untouched = earlier is not None and (earlier.epoch, earlier.status) == (record.epoch, record.status)
        if error and (untouched or record.status == "running") and describe(error) != run.error:
            return replace(row, error=describe(error))  # it was refused before it could start
        if isinstance(error, Waiting):
            return replace(row, status="waiting", cost=run.cost, approvals=tuple(error.approvals))
        return replace(
            row, status=run.status, result=run.result, error=run.error, cost=run.cost, skipped=untouched
        )

    def _note(self, outcome: RowOutcome, before: RowStatus) -> None:
        self._sheet.note(outcome)
        self.counts -= Counter([before])
        self.counts[outcome.status] += 1
        self.skipped += outcome.skipped
        self.cost += outcome.cost
        self._read_balance()

    def _stop_if_hopeless(self, outcome: RowOutcome, error: BaseException | None) -> None:
        """Every further row would only be recorded as stopped for the same reason."""
        self._interrupted_in_a_row = self._interrupted_in_a_row + 1 if outcome.status == "interrupted" else 0
        if isinstance(error, CapReached) and error.budget == self._budget:
            self.stopped = "the cap on cost was reached"
        elif self._interrupted_in_a_row >= MAX_INTERRUPTED_IN_A_ROW:
            self.stopped = f"{MAX_INTERRUPTED_IN_A_ROW} runs in a row were interrupted"

    def _read_balance(self) -> None:
        if self._budget and (balance := budgets.balance(self._runtime.journal.db, self._budget)):
            self.cost, self.max_cost = to_dollars(balance.spent), to_dollars(balance.cap)

    def _record(self, id: str) -> RunRecord | None:
        return runs.named(self._runtime.journal.db, self._tenant, self._runtime.gate.project, id)


def _given(rows: Iterable[Mapping[str, Any]]) -> Iterator[Row]:
    for number, fields in enumerate(rows, 1):
        if not isinstance(fields, Mapping):
            raise ConfigError(f"row {number} must be a dict, got a {type(fields).__name__}")
        yield Row(number, dict(fields))
