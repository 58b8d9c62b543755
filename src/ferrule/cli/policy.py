"""`policy test`: what the project's current rules would have done to the recorded calls."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from ferrule.cli import output
from ferrule.cli.invocation import administer
from ferrule.cli.output import Line

if TYPE_CHECKING:
    from ferrule.runtime.admin.policy import PolicyTest

app = typer.Typer()
policy = typer.Typer(help="Try the project's rules out.")
app.add_typer(policy, name="policy")


@policy.command()
async def test(
    run: Annotated[str | None, typer.Argument(metavar="[RUN]", help="Only this run's calls.")] = None,
    since: Annotated[
        str | None, typer.Option(metavar="WHEN", help="Only calls since then: 7d, 12h or 2026-01-31.")
    ] = None,
    limit: Annotated[int, typer.Option(metavar="N", help="List at most this many changes.")] = 100,
) -> None:
    """Say what the current rules would have done to the recorded calls. Nothing is run."""
    found = await administer("policy.test", run=run, since=since, limit=limit)
    output.result(found, _lines(found))


def _lines(found: PolicyTest) -> Iterator[Line]:
    from ferrule.journal.views import summary

    if not found.calls:
        yield "There are no recorded calls to test the rules on."
        return
    counts = ((verdict, f"{found.was[verdict]:,}", f"{now:,}") for verdict, now in found.now.items())
    yield from output.table(("VERDICT", "WAS", "NOW"), counts)
    yield ""
    yield f"The verdict changes for {found.changed:,} of {found.calls:,} recorded calls."
    for change in found.changes:
        yield ""
        yield f"{change.was} -> {change.now}  {summary(change.tool, change.arguments)}"
        yield f"  run {change.run_id}, call {change.call_id}" + (f"; by {change.rule}" if change.rule else "")
    if unlisted := found.changed - len(found.changes):
        yield ""
        yield f"{unlisted:,} more are not listed; raise --limit to see them."
