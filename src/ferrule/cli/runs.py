"""`runs`, `show`, `stats`, `cancel` and `prune`: inspect and steer runs."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ferrule.cli import output
from ferrule.cli.invocation import administer, command_line, open_runtime
from ferrule.cli.output import Line
from ferrule.core.errors import InvalidCall

if TYPE_CHECKING:
    from ferrule.journal.views import RunInfo
    from ferrule.runtime.admin.runs import Cancelled, RunDetail
    from ferrule.runtime.runtime import Runtime

app = typer.Typer()

RunId = Annotated[str, typer.Argument(metavar="RUN")]
Everywhere = Annotated[bool, typer.Option("--everywhere", help="In every project, not only this one.")]


@app.command()
async def runs(
    status: Annotated[
        str | None,
        typer.Option(
            "--status",
            metavar="STATUS",
            help="running, waiting, interrupted, capped, diverged, completed, failed or cancelled.",
        ),
    ] = None,
    limit: Annotated[
        int | None, typer.Option(metavar="N", help="At most this many: 50, or with --json 100,000.")
    ] = None,
    before: Annotated[str | None, typer.Option(metavar="RUN", help="Only those older than this run.")] = None,
    everywhere: Everywhere = False,
    query: Annotated[
        str,
        typer.Option("--match", metavar="TEXT", help="Only recent ones with this in their id or operation."),
    ] = "",
) -> None:
    """List the project's runs, newest first."""
    limit = (100_000 if output.as_json() else 50) if limit is None else limit
    found = await administer(
        "runs.list", status=status, limit=limit, before=before, everywhere=everywhere, query=query
    )
    output.result(found, _listing(found, everywhere))
    if len(found) == limit:
        output.note(f"For older ones, add --before {found[-1].id}")


@app.command()
async def show(
    id: RunId,
    full: Annotated[bool, typer.Option("--full", help="Do not shorten code, arguments or results.")] = False,
    limit: Annotated[int, typer.Option(metavar="N", help="Steps on one page.")] = 1000,
    after: Annotated[int, typer.Option(metavar="STEP", help="Start after this step.")] = 0,
    pictures: Annotated[
        Path | None, typer.Option(metavar="DIR", file_okay=False, help="Save its steps' images there.")
    ] = None,
) -> None:
    """Show a run as a tree of turns, cells, calls and approvals."""
    async with open_runtime() as runtime:
        detail = await runtime.show(id, after=after, limit=limit)
        if pictures:
            await _save_pictures(runtime, detail, pictures)
    parts = ("calls", "approvals", "more", "origin", "resumes", "replayed", "pictures")
    steps: dict[str, Any] = {name: getattr(detail, name) for name in parts}
    output.result(output.jsonable(detail.run) | steps, _detail(detail, full))
    if detail.more:
        page = ("show", id, "--after", str(detail.calls[-1].id), "--limit", str(limit))
        output.note(f"There is more: {command_line(*page, within=detail.run.project)}")


@app.command()
async def stats(
    steps: Annotated[int, typer.Option(metavar="N", help="Count the latest N steps.")] = 10_000,
) -> None:
    """Show calls, errors and latency by tool."""
    found = await administer("runs.stats", steps=steps)
    rows = (
        (
            each.name,
            *(f"{number:,}" for number in (each.calls, each.errors, each.refused)),
            *("-" if ms is None else f"{ms:,.1f} ms" for ms in (each.median_ms, each.p95_ms)),
        )
        for each in found.tools
    )
    table = output.table(("TOOL", "CALLS", "ERRORS", "REFUSED", "MEDIAN", "P95"), rows)
    output.result(found.tools, table if found.tools else ["No tool has been called."])
    if not found.complete:
        output.note(f"These are the latest {steps:,} steps; raise --steps to count older ones.")


@app.command()
async def cancel(id: RunId) -> None:
    """Stop a run for good, and say which calls were in flight."""
    async with open_runtime() as runtime:
        cancelled = await runtime.cancel(id)
    stopped: dict[str, Any] = {"children": cancelled.children, "in_flight": cancelled.in_flight}
    output.result(output.jsonable(cancelled.run) | stopped, _cancelled(cancelled))


@app.command()
async def prune(
    older_than: Annotated[str, typer.Option(metavar="AGE", help="Such as 90s, 12h, 30d or 2w.")],
    everywhere: Everywhere = False,
) -> None:
    """Remove finished runs. The id of one that was removed starts a new run."""
    from ferrule.core.durations import seconds_in

    seconds = seconds_in(older_than, "--older-than")
    if seconds and (number := older_than.strip())[-1].isdigit():
        raise InvalidCall(f"--older-than needs a unit: {number}d for days, or {number}s for seconds")
    count = await administer("runs.prune", older_than=seconds, everywhere=everywhere)
    output.result({"pruned": count}, [f"Removed {count:,} finished run{'s' * (count != 1)}."])


async def _save_pictures(runtime: Runtime, detail: RunDetail, folder: Path) -> None:
    from mimetypes import guess_extension

    for each in detail.pictures:
        path = folder / f"{each.call}-{each.hash[:12]}{guess_extension(each.media_type) or ''}"
        content = await runtime.admin("runs.picture", id=detail.run.id, hash=each.hash)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        except OSError as error:
            raise InvalidCall(f"cannot write {path}: {error.strerror}") from None
        output.note(f"Saved {path}")


def _listing(found: list[RunInfo], everywhere: bool) -> Iterator[Line]:
    from ferrule.cli.steps import dollars, status

    if not found:
        yield "There are no such runs."
        return
    rows = (
        (
            run.id,
            status(run.status),
            f"{run.created_at.astimezone():%Y-%m-%d %H:%M:%S}",
            f"{run.tokens:,}" if run.tokens else "-",
            dollars(run.cost) if run.cost else "-",
            f"{run.name} in {run.project}" if everywhere else run.name,
        )
        for run in found
    )
    yield from output.table(("RUN", "STATUS", "STARTED", "TOKENS", "COST", "OPERATION"), rows)


def _detail(detail: RunDetail, full: bool) -> Iterator[Line]:
    from ferrule.cli.steps import dollars, status, tree
    from ferrule.cli.waiting import requests

    run = detail.run
    facts = [f"started {run.created_at.astimezone():%Y-%m-%d %H:%M:%S}"]
    if run.turns:
        facts += [f"{run.turns:,} turn{'s' * (run.turns != 1)}", f"{run.tokens:,} tokens"]
    if run.cost:
        facts.append(dollars(run.cost))
    yield [(f"run {run.id} ", "bold"), status(run.status), (f"  [{', '.join(facts)}]", "dim")]
    yield from tree(detail, full=full)
    if run.error:
        yield from ([(line, "red")] for line in output.value_lines(f"error: {run.error}"))
    yield from requests(each for each in detail.approvals if each.status == "pending")


def _cancelled(cancelled: Cancelled) -> Iterator[Line]:
    from ferrule.journal.views import summary

    yield f"Cancelled run {', '.join([cancelled.run.id, *cancelled.children])}."
    yield "In flight:" if cancelled.in_flight else "No call was in flight."
    for call in cancelled.in_flight:
        doubt = f"may have taken effect; see {command_line('approvals')}"
        yield f"  {summary(call.name, call.arguments)}: {doubt if call.effect == 'once' else call.effect}"
