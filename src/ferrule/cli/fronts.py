"""`fronts`: switch the ways into a running server off and on."""

from __future__ import annotations

from typing import Annotated

import typer

from ferrule.cli import output
from ferrule.cli.invocation import administer

app = typer.Typer()
fronts = typer.Typer(help="Switch a running server's fronts off and on.")
app.add_typer(fronts, name="fronts")

Name = Annotated[str, typer.Argument(metavar="FRONT")]


@fronts.command("list")
async def list_() -> None:
    """Show each front's path and switch."""
    found = await administer("fronts.list")
    rows = ((front.name, front.path, "on" if front.enabled else "off") for front in found)
    output.result(found, output.table(("FRONT", "PATH", "SWITCH"), rows))


@fronts.command()
async def tools(name: Name) -> None:
    """List the tools that a front offers to a token which is not narrowed."""
    found = await administer("fronts.tools", name=name)
    output.result([{"name": each} for each in found], found or [f"{name} offers no tools."])


@fronts.command()
async def enable(name: Name) -> None:
    """Switch a front on again. One that `serve` was started without stays off."""
    output.result(await administer("fronts.enable", name=name), [f"{name} is switched on."])


@fronts.command()
async def disable(name: Name) -> None:
    """Switch a front off, now and after a restart."""
    output.result(await administer("fronts.disable", name=name), [f"{name} is switched off."])
