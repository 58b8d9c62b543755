"""`connectors`: outside APIs as operations."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from ferrule.cli import output
from ferrule.cli.invocation import administer, command_line
from ferrule.cli.output import Line

if TYPE_CHECKING:
    from ferrule.runtime.admin.connectors import ConnectorInfo

MAX_SKIPPED_SHOWN = 20

app = typer.Typer()
connectors = typer.Typer(help="Turn outside APIs into tools.")
app.add_typer(connectors, name="connectors")


@connectors.command()
async def add(
    source: Annotated[
        str,
        typer.Argument(
            metavar="SOURCE",
            help="slack, clickup, gmail, github, or a manifest or OpenAPI file (JSON or YAML).",
        ),
    ],
    id: Annotated[str | None, typer.Option("--id", metavar="ID", help="In place of its own.")] = None,
    tier: Annotated[
        str | None, typer.Option("--tier", metavar="TIER", help="standard, licensed or ext.")
    ] = None,
    credential: Annotated[
        str | None, typer.Option(metavar="NAME", help="The stored credential's name; by default, the id.")
    ] = None,
    base_url: Annotated[str | None, typer.Option(metavar="URL", help="In place of its own.")] = None,
    token_url: Annotated[
        str | None, typer.Option(metavar="URL", help="Where OAuth tokens come from.")
    ] = None,
    only: Annotated[
        list[str] | None, typer.Option(metavar="GLOB", help="Keep only these operations. Repeatable.")
    ] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Replace the one that has this id.")] = False,
) -> None:
    """Add a connector."""
    added = await administer(
        "connectors.add",
        source=source,
        id=id,
        tier=tier,
        credential=credential,
        base_url=base_url,
        token_url=token_url,
        only=only,
        replace=replace,
    )
    output.result(added, _added(added))


@connectors.command("list")
async def list_() -> None:
    """List the connectors. `ferrule tools` lists their operations."""
    found = await administer("connectors.list")
    rows = (
        (
            each.id,
            each.tier,
            str(len(each.operations)),
            f"{each.credential or '-'}{'' if each.ready else ' (missing)'}",
            each.base_url,
        )
        for each in found
    )
    none = f"There are no connectors. Add one with: {command_line('connectors', 'add', 'github')}"
    output.result(
        found, output.table(("ID", "TIER", "OPERATIONS", "CREDENTIAL", "URL"), rows) if found else [none]
    )


@connectors.command()
async def remove(id: Annotated[str, typer.Argument(metavar="ID")]) -> None:
    """Remove a connector. Its credential stays."""
    removed = await administer("connectors.remove", id=id)
    output.result(removed, [f"Removed {id}."])


def _added(added: ConnectorInfo) -> Iterator[Line]:
    effects = ", ".join(f"{count} {effect}" for effect, count in Counter(added.operations.values()).items())
    yield f"Added {added.id} at {added.base_url} ({effects}), such as {next(iter(added.operations))}."
    for name, why in list(added.skipped.items())[:MAX_SKIPPED_SHOWN]:
        yield f"Left out {name}: {why}"
    if (more := len(added.skipped) - MAX_SKIPPED_SHOWN) > 0:
        yield f"Left out {more} more, which --json lists."
    if added.credential:
        yield f"It sends the credential {added.credential} to {added.token_url or 'that address'}."
    if added.credential and not added.ready:
        yield f"Store it with: {command_line('credentials', 'set', added.credential)}"
