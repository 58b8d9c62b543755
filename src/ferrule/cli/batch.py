"""`run --each`: a run for each row of a file, with progress on the way and a summary at the end."""

from __future__ import annotations

import asyncio
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from ferrule.agents.spending import money
from ferrule.cli import exits, output, steps
from ferrule.cli.output import Line
from ferrule.cli.signals import interruption
from ferrule.cli.waiting import requests
from ferrule.journal.views import summary
from ferrule.runtime.batch import Batch
from ferrule.runtime.batch_sheet import RowOutcome

REPORT_EVERY_S = 5.0
MAX_REQUESTS_SHOWN = 10


def rows_file(given: str, project: Path) -> Path:
    """A relative path is looked for here, and then in the project."""
    path = Path("/dev/stdin" if given == "-" else given).expanduser()
    return project / path if not path.exists() and (project / path).exists() else path


async def carry_out(batch: Batch, concurrency: int, max_cost: str | None, *, quiet: bool) -> int:
    if ignored := batch.ignored_fields:
        output.note(f"Not passed on, as the method does not take them: {', '.join(ignored)[:500]}")
    try:
        with _progress(batch, quiet) as on_row:
            await batch.run(concurrency, max_cost, on_row)
    except asyncio.CancelledError:
        batch.stopped, status = "it was interrupted", exits.status_of(interruption())
    else:
        unhappy = batch.counts.keys() - {"completed"}
        status = exits.FAILED if unhappy - {"waiting"} else exits.WAITING if unhappy else exits.DONE
    output.long_result(_totals(batch), "runs", batch, _report(batch))
    if advice := _advice(batch):
        output.note(advice)
    return status


@contextmanager
def _progress(batch: Batch, quiet: bool) -> Iterator[Callable[[RowOutcome], None] | None]:
    if quiet:
        yield None
    elif sys.stderr.isatty():
        from rich.progress import BarColumn, Progress, TimeRemainingColumn

        columns = (BarColumn(), "{task.description}", TimeRemainingColumn())
        with Progress(*columns, console=output.console(stderr=True), transient=True) as bar:
            task = bar.add_task(_tally(batch), total=batch.total)
            yield lambda _: bar.update(task, advance=1, description=_tally(batch))
    else:
        due = 0.0

        def report(_: RowOutcome) -> None:
            nonlocal due
            if time.monotonic() >= due:
                due = time.monotonic() + REPORT_EVERY_S
                output.note(_tally(batch))

        yield report


def _tally(batch: Batch) -> str:
    counts = [f"{count:,} {status.replace('_', ' ')}" for status, count in sorted(batch.counts.items())]
    tally = f"{batch.total:,} row{'s' * (batch.total != 1)}{': ' * bool(counts)}{', '.join(counts)}"
    if batch.skipped:
        tally += f" ({batch.skipped:,} finished earlier)"
    if batch.max_cost is not None:
        return f"{tally}; {money(batch.cost)} of {money(batch.max_cost)} spent"
    return f"{tally}; {money(batch.cost)} spent" if batch.cost else tally


def _totals(batch: Batch) -> dict[str, Any]:
    names = ("total", "counts", "skipped", "cost", "max_cost", "stopped", "ignored_fields")
    return {name: getattr(batch, name) for name in names}


def _report(batch: Batch) -> Iterator[Line]:
    """What needs attention comes last, where a terminal leaves it in view."""
    for row in batch.with_status("completed"):
        yield _line(
            row, "" if row.result is None else " ".join(map(str.strip, output.value_lines(row.result)))
        )
    for status in sorted(batch.counts.keys() - {"completed", "not_started"}):
        for row in batch.with_status(status):
            asked = (f"{summary(each.tool, each.arguments)} [{each.id}]" for each in row.approvals)
            yield _line(row, f"line {row.line}: {row.error or '; '.join(asked)}")
    waiting = (each for row in batch.with_status("waiting") for each in row.approvals)
    yield from requests(islice(waiting, MAX_REQUESTS_SHOWN))
    yield [(_tally(batch), "bold")]


def _line(row: RowOutcome, detail: str) -> Line:
    return [row.id, "  ", steps.status(row.status), "  ", detail]


def _advice(batch: Batch) -> str | None:
    if batch.stopped:
        how = " with a higher --max-cost" if batch.counts["capped"] and batch.max_cost is not None else ""
        return f"The batch stopped because {batch.stopped}. Run it again{how} to carry on."
    if batch.counts["waiting"]:
        return "Once the waiting calls are decided, run the batch again to carry on."
    return None
