"""`memory`: what agents remember, and what they would like to."""

from __future__ import annotations

from typing import Annotated

import typer

from ferrule.cli import output
from ferrule.cli.invocation import administer
from ferrule.core.errors import InvalidCall

app = typer.Typer()
memory = typer.Typer(help="See and edit what agents remember.")
app.add_typer(memory, name="memory")

Id = Annotated[str, typer.Argument(metavar="ID")]
Scope = Annotated[str | None, typer.Option("--scope", metavar="SCOPE", help="agent, user, tenant or run.")]
Companion = Annotated[str | None, typer.Option(metavar="NAME", help="This companion's private memory.")]
_SHOWN = 100


@memory.command("list")
async def list_(
    query: Annotated[str | None, typer.Argument(metavar="[QUERY]")] = None,
    scope: Scope = None,
    companion: Companion = None,
    limit: Annotated[int, typer.Option(metavar="N", help="At most this many.")] = 50,
    before: Annotated[str | None, typer.Option(metavar="ID", help="The last of the previous page.")] = None,
) -> None:
    """List the newest memories of the scope agent or another, or search them."""
    found = await administer(
        "memory.list", scope=scope, companion=companion, query=query, limit=limit, before=before
    )
    rows = ((m["memory_id"], m["created_at"][:10], m["author"], _start_of(m["content"])) for m in found)
    lines = output.table(("ID", "WRITTEN", "BY", "CONTENT"), rows) if found else ["No memory was found."]
    output.result([{"id": each["memory_id"], **each} for each in found], lines)


@memory.command()
async def add(
    content: Annotated[str, typer.Argument(metavar="TEXT")],
    scope: Scope = None,
    companion: Companion = None,
    tag: Annotated[list[str] | None, typer.Option("--tag", metavar="TAG", help="Repeatable.")] = None,
) -> None:
    """Store a memory."""
    made = await administer(
        "memory.add", content=content, scope=scope, companion=companion, metadata={"tags": tag}
    )
    output.result(made, [f"Stored {made['memory_id']}."])


@memory.command()
async def forget(
    id: Annotated[str | None, typer.Argument(metavar="[ID]")] = None,
    every: Annotated[bool, typer.Option("--all", help="All of one scope or companion.")] = False,
    scope: Scope = None,
    companion: Companion = None,
) -> None:
    """Delete a memory, or all of a scope."""
    if bool(id) == every or (id and (scope or companion)):
        raise InvalidCall("give a memory's id alone, or --all with --scope or --companion")
    gone = await (
        administer("memory.clear", scope=scope, companion=companion)
        if every
        else administer("memory.forget", id=id)
    )
    count = gone["deleted_count"]
    output.result(gone, [f"Forgot {count:,} {'memory' if count == 1 else 'memories'}."])


@memory.command()
async def proposals() -> None:
    """List the hints and proposals that wait for a person."""
    found = await administer("memory.proposals")
    # A person decides on this text, so none of it is cut.
    rows = ((p.id, p.scope, p.priority, p.draft.author, " ".join(p.draft.content.split())) for p in found)
    headings = ("ID", "SCOPE", "PRIORITY", "BY", "CONTENT")
    output.result(found, output.table(headings, rows) if found else ["Nothing waits."])


@memory.command()
async def accept(
    id: Id, content: Annotated[str | None, typer.Option(metavar="TEXT", help="Your own wording.")] = None
) -> None:
    """Make a memory of a hint or a proposal."""
    decided = await administer("memory.accept", id=id, content=content)
    output.result(decided, [f"Stored {decided.memory_id} in the scope {decided.scope}."])


@memory.command()
async def reject(
    id: Id, reason: Annotated[str, typer.Option(metavar="TEXT", help="Kept with the decision.")] = ""
) -> None:
    """Discard a hint or a proposal."""
    output.result(await administer("memory.reject", id=id, reason=reason), [f"Rejected {id}."])


@memory.command()
async def reembed() -> None:
    """Give every memory a vector from today's embedder."""
    count = await administer("memory.reembed")
    output.result({"embedded": count}, [f"Embedded {count:,}."])


def _start_of(content: str) -> str:
    line = " ".join(content.split())
    return line if len(line) <= _SHOWN else line[: _SHOWN - 1] + "…"
