"""`console`: sign browsers in to the web console, and out."""

from __future__ import annotations

from typing import Annotated

import typer

from ferrule.cli import output
from ferrule.cli.invocation import administer
from ferrule.core.errors import ConfigError

app = typer.Typer()
console = typer.Typer(help="Sign browsers in to the web console, and out.")
app.add_typer(console, name="console")


@console.command()
async def link(
    person: Annotated[str, typer.Option(metavar="NAME", help="Whom it is for, if not you.")] = "",
    address: Annotated[
        str | None, typer.Option(metavar="URL", help="Where the browser reaches the server.")
    ] = None,
) -> None:
    """Print a link that signs one browser in. It works once, within an hour."""
    made = await administer("console.link", person=person, address=address)
    output.result(made, [made.url])


@console.command("list")
async def list_() -> None:
    """Show the browsers that are signed in."""
    found = await administer("console.list")
    rows = ((each.id, each.person, f"{each.signed_in_at.astimezone():%Y-%m-%d %H:%M}") for each in found)
    output.result(found, output.table(("ID", "PERSON", "SINCE"), rows) if found else ["Nobody is signed in."])


@console.command("sign-out")
async def sign_out(
    id: Annotated[str | None, typer.Argument(metavar="[ID]")] = None,
    all: Annotated[bool, typer.Option("--all", help="Every browser, and every unused link.")] = False,
) -> None:
    """Sign a browser out."""
    if all == (id is not None):
        raise ConfigError("give either an id from `ferrule console list`, or --all")
    ended = await administer("console.sign_out", id=id)
    output.result(ended, [f"Ended {ended}."])
