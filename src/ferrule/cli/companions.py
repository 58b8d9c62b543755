"""`companions …`, `sessions …` and `tenants …`: who calls, and what they have selected."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from ferrule.cli import companion_chat, mining, output
from ferrule.cli.invocation import administer
from ferrule.cli.output import Line

MAX_INSTRUCTIONS_BYTES = 1024 * 1024

app = typer.Typer()
companions = typer.Typer(help="Manage named agents with their own instructions and skills.")
sessions = typer.Typer(help="Manage sessions, which select servers, skills and knowledge.")
tenants = typer.Typer(help="Manage tenants, which share nothing with each other.")
for _name, _group in (("companions", companions), ("sessions", sessions), ("tenants", tenants)):
    app.add_typer(_group, name=_name)
companions.add_typer(companion_chat.app)
companions.add_typer(mining.app)

Name = Annotated[str, typer.Argument(metavar="NAME")]
Id = Annotated[str, typer.Argument(metavar="ID")]
Instructions = Annotated[str | None, typer.Option(metavar="TEXT", help="What it is told in every run.")]
InstructionsFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Read the instructions from here.")
]
Model = Annotated[str | None, typer.Option(metavar="PROVIDER/NAME", help="In place of the project's.")]
Servers = Annotated[
    list[str] | None, typer.Option(metavar="NAME", help="An available MCP server. Repeatable.")
]
Skills = Annotated[list[str] | None, typer.Option(metavar="NAME", help="A skill, or a glob. Repeatable.")]
Knowledge = Annotated[list[str] | None, typer.Option(metavar="NAME", help="A collection. Repeatable.")]
Whose = Annotated[str | None, typer.Option(metavar="NAME", help="Whose session it is.")]
Title = Annotated[str | None, typer.Option(metavar="TEXT", help="What it is about.")]


@companions.command("create")
async def create_companion(
    name: Name,
    instructions: Instructions = None,
    instructions_file: InstructionsFile = None,
    model: Model = None,
    server: Servers = None,
    skill: Skills = None,
    knowledge: Knowledge = None,
) -> None:
    """Make a companion."""
    given = _given(server, skill, knowledge, model=model, instructions=_text(instructions, instructions_file))
    made = await administer("companions.create", name=name, **given)
    output.result(made, [f"Made {name}. Skills that are its alone go in {made.skills_folder}"])


@companions.command("list")
async def list_companions() -> None:
    """List the companions."""
    found = await administer("companions.list")
    rows = (
        (c.name, c.model or "-", _some(c.servers), c.instructions.strip().split("\n")[0][:60]) for c in found
    )
    table = output.table(("NAME", "MODEL", "SERVERS", "INSTRUCTIONS"), rows)
    output.result(found, table if found else ["There are no companions."])


@companions.command("show")
async def show_companion(name: Name) -> None:
    """Print a companion's settings and instructions."""
    found = await administer("companions.show", name=name)
    facts = {"model": found.model or "the project's", "own skills": found.skills_folder}
    guide = ["", *output.value_lines(found.instructions)] if found.instructions else []
    output.result(found, [*_page(name, found, facts), *guide])


@companions.command("update")
async def update_companion(
    name: Name,
    instructions: Instructions = None,
    instructions_file: InstructionsFile = None,
    model: Model = None,
    server: Servers = None,
    skill: Skills = None,
    knowledge: Knowledge = None,
) -> None:
    """Change what is given. A list replaces the one before, and '' clears a setting."""
    given = _given(server, skill, knowledge, model=model, instructions=_text(instructions, instructions_file))
    output.result(await administer("companions.update", name=name, **given), [f"Updated {name}."])


@companions.command("remove")
async def remove_companion(name: Name) -> None:
    """Remove a companion and its sessions, and revoke its tokens."""
    gone = await administer("companions.remove", name=name)
    kept = f" Its own skills are now in {gone.skills_folder}" if gone.skills_folder else ""
    output.result(gone, [f"Removed {name}, and revoked its tokens.{kept}"])


@sessions.command("create")
async def create_session(
    id: Annotated[str | None, typer.Argument(metavar="[ID]")] = None,
    companion: Whose = None,
    title: Title = None,
    server: Servers = None,
    skill: Skills = None,
    knowledge: Knowledge = None,
) -> None:
    """Start a session, and print its id."""
    given = _given(server, skill, knowledge, id=id, companion=companion, title=title)
    made = await administer("sessions.create", **given)
    output.result(made, [made.id])


@sessions.command("list")
async def list_sessions(
    companion: Whose = None, limit: Annotated[int, typer.Option(metavar="N", help="At most this many.")] = 100
) -> None:
    """List the sessions, newest first."""
    found = await administer("sessions.list", companion=companion, limit=limit)
    rows = ((each.id, each.companion or "-", _some(each.servers), each.title) for each in found)
    table = output.table(("ID", "COMPANION", "SERVERS", "TITLE"), rows)
    output.result(found, table if found else ["There are no sessions."])


@sessions.command("show")
async def show_session(id: Id) -> None:
    """Print all that a session sees."""
    found = await administer("sessions.show", id=id)
    output.result(found, _page(f"{id}  {found.title}", found.sees, {"companion": found.companion or "-"}))


@sessions.command("update")
async def update_session(
    id: Id,
    title: Title = None,
    server: Servers = None,
    skill: Skills = None,
    knowledge: Knowledge = None,
) -> None:
    """Change what is given. A list replaces the one before, and '' clears it."""
    given = _given(server, skill, knowledge, title=title)
    output.result(await administer("sessions.update", id=id, **given), [f"Updated {id}."])


@sessions.command("remove")
async def remove_session(id: Id) -> None:
    """Remove a session, and revoke its tokens."""
    output.result(await administer("sessions.remove", id=id), [f"Removed {id}."])


@tenants.command("create")
async def create_tenant(name: Name) -> None:
    """Make a tenant. Its first token, companion or session does that too."""
    output.result(await administer("tenants.create", name=name), [f"Made {name}."])


@tenants.command("list")
async def list_tenants() -> None:
    """List the tenants."""
    found = await administer("tenants.list")
    rows = ((each.name, *map(str, (each.companions, each.tokens, each.servers))) for each in found)
    output.result(found, output.table(("NAME", "COMPANIONS", "TOKENS", "SERVERS"), rows))


@tenants.command("lock-out")
async def lock_out(name: Name) -> None:
    """Revoke all of a tenant's tokens. Its data stays."""
    output.result(await administer("tenants.lock_out", name=name), [f"{name} has no working token now."])


def _given(
    servers: list[str] | None, skills: list[str] | None, knowledge: list[str] | None, **more: str | None
) -> dict[str, Any]:
    lists = {"servers": servers, "skills": skills, "knowledge": knowledge}
    chosen = {kind: [*filter(None, map(str.strip, names))] for kind, names in lists.items() if names}
    return {**chosen, **{name: value for name, value in more.items() if value is not None}}


def _text(typed: str | None, file: Path | None) -> str | None:
    from ferrule.core.texts import read_text

    if file is not None and typed is not None:
        raise typer.BadParameter("give --instructions or --instructions-file, not both")
    return typed if file is None else read_text(file.expanduser(), MAX_INSTRUCTIONS_BYTES).strip()


def _some(names: tuple[str, ...]) -> str:
    return ", ".join(names) or "-"


def _page(title: str, selection: Any, facts: dict[str, str]) -> Iterator[Line]:
    yield [(title, "bold")]
    chosen = {kind: _some(getattr(selection, kind)) for kind in ("servers", "skills", "knowledge")}
    for label, value in (facts | chosen).items():
        yield [(f"{label:<12}", "dim"), value]
