"""`approvals`, `approve`, `reject`, `answer`, `resolve` and `revoke`: answer what waits for a person."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ferrule.cli import output
from ferrule.cli.arguments import read_json
from ferrule.cli.invocation import administer, command_line, open_runtime
from ferrule.cli.output import Line
from ferrule.core.errors import InvalidCall

if TYPE_CHECKING:
    from ferrule.journal.views import Approval
    from ferrule.runtime.admin.approvals import ApprovalDetail
    from ferrule.runtime.runtime import Runtime

app = typer.Typer()

Id = Annotated[str, typer.Argument(metavar="ID")]
Reason = Annotated[str, typer.Option(metavar="TEXT", help="What the agent is told.")]


@app.command()
async def approvals(
    id: Annotated[str | None, typer.Argument(metavar="[ID]", help="Show one, and what led to it.")] = None,
    standing: Annotated[
        bool, typer.Option("--standing", help="List the standing approvals instead.")
    ] = False,
    limit: Annotated[int, typer.Option(metavar="N", help="At most this many, oldest first.")] = 1000,
) -> None:
    """List the calls that wait for approval, and unknown outcomes."""
    from ferrule.cli.waiting import requests

    async with open_runtime() as runtime:
        if id is not None:
            detail = await runtime.admin("approvals.show", id=id)
            return output.result(detail, _shown(detail))
        found: list[Any] = await (
            runtime.admin("approvals.standing") if standing else runtime.approvals(limit=limit)
        )
    if not found:
        output.result(found, ["There are no standing approvals." if standing else "Nothing waits."])
    elif standing:
        rows = ((each.id, each.tool, each.agent, each.granted_by, each.project) for each in found)
        output.result(found, output.table(("ID", "TOOL", "AGENT", "BY", "PROJECT"), rows))
    else:
        output.result(found, requests(found))
        if len(found) == limit:
            output.note(f"These are the oldest {limit:,}; raise --limit to see any others.")


@app.command()
async def approve(
    id: Id,
    always: Annotated[
        bool, typer.Option("--always", help="Let this agent use this tool from now on.")
    ] = False,
    choice: Annotated[
        str | None, typer.Option(metavar="OPTION", help="One of the request's options.")
    ] = None,
) -> None:
    """Let one call run, once, with exactly the arguments shown."""
    async with open_runtime() as runtime:
        decided = await runtime.approve(id, always=always, choice=choice)
        output.result(decided, _decided(runtime, decided, "Approved, from now on," if always else "Approved"))


@app.command()
async def reject(id: Id, reason: Reason = "") -> None:
    """Refuse a call."""
    async with open_runtime() as runtime:
        decided = await runtime.reject(id, reason)
        output.result(decided, _decided(runtime, decided, "Rejected"))


@app.command()
async def answer(id: Id, fields: Annotated[str, typer.Argument(metavar="[JSON]")] = "{}") -> None:
    """Answer a question that an MCP server has asked."""
    given = read_json(fields, "the answer")
    decided = await administer("approvals.answer", id=id, answer=given)
    output.result(decided, [f"Answered {decided.tool}."])


@app.command()
async def resolve(
    id: Id,
    done: Annotated[
        str | None, typer.Option(metavar="JSON", help="It took effect, with this result.")
    ] = None,
    retry: Annotated[bool, typer.Option("--retry", help="It did not take effect: run it again.")] = False,
    failed: Annotated[bool, typer.Option("--failed", help="It did not take effect: let it fail.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Retry although it may still be running.")] = False,
    reason: Reason = "",
) -> None:
    """Say what became of a call that was cut off."""
    if (done is not None) + retry + failed != 1:
        raise InvalidCall("resolve takes exactly one of --done JSON, --retry and --failed")
    if force and not retry:
        raise InvalidCall("--force goes with --retry")
    if reason and not failed:
        raise InvalidCall("--reason goes with --failed")
    result = None if done is None else read_json(done, "--done")
    async with open_runtime() as runtime:
        decided = await runtime.resolve(
            id, "retry" if retry else "failed" if failed else "done", result, force=force, reason=reason
        )
        output.result(decided, _decided(runtime, decided, f"Resolved as {decided.status}:"))


@app.command()
async def revoke(id: Id) -> None:
    """End a standing approval."""
    ended = await administer("approvals.revoke", id=id)
    output.result(ended, [f"{ended.agent} has to ask again before it calls {ended.tool}."])


def _shown(detail: ApprovalDetail) -> Iterator[Line]:
    from ferrule.cli.steps import status
    from ferrule.cli.waiting import requests
    from ferrule.journal.views import summary

    asked = detail.approval
    if asked.status == "pending":
        yield from requests([asked])
    else:
        by = f" by {asked.decided_by}" if asked.decided_by else ""
        yield [f"{summary(asked.tool, asked.arguments)}: ", status(asked.status), by]
    for number, step in enumerate(detail.steps):
        yield from ["Before it:"] * (not number)
        yield [f"  {summary(step.name, step.arguments)}  ", status(step.status)]


def _decided(runtime: Runtime, approval: Approval, verb: str) -> Iterator[Line]:
    from ferrule.journal import runs
    from ferrule.journal.views import summary
    from ferrule.runtime.chats.turns import place_of

    yield f"{verb} {summary(approval.tool, approval.arguments)}"
    run = runs.named(runtime.journal.db, approval.tenant, approval.project, approval.run_id)
    if run and run.status == "waiting" and run.owner is None:
        turn = None if run.factory else place_of(run)
        words = ("chat", "--id", turn[0]) if turn else ("resume", run.id)
        resume = command_line(*words, within=run.project) if turn or run.factory else "run its script again"
        yield f"If no process waits for run {run.id}: {resume}"
