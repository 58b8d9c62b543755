"""`agents`: the A2A agents that yours can call."""

from __future__ import annotations

from typing import Annotated, Any

import typer

from ferrule.cli import output
from ferrule.cli.credentials import read_secret
from ferrule.cli.invocation import administer
from ferrule.core.errors import InvalidCall

app = typer.Typer()
agents = typer.Typer(help="Register A2A agents for yours to call.")
app.add_typer(agents, name="agents")

Name = Annotated[str, typer.Argument(metavar="NAME")]
_SENT = {"chained": "a token derived from its caller's", "credential": "its credential", "none": "no token"}


@agents.command(context_settings={"allow_extra_args": True})
async def add(
    context: typer.Context,
    name: Name,
    url: Annotated[str, typer.Argument(metavar="URL")],
    credential: Annotated[
        bool, typer.Option("--credential", help="Send a token of its own, asked for or read from stdin.")
    ] = False,
    anonymous: Annotated[bool, typer.Option("--anonymous", help="Send no token.")] = False,
    tool: Annotated[
        list[str] | None, typer.Option("--tool", metavar="GLOB", help="All that its token may call.")
    ] = None,
    description: Annotated[str, typer.Option(metavar="TEXT", help="In place of reading its card.")] = "",
    insecure: Annotated[bool, typer.Option("--insecure", help="Allow a token over plain HTTP.")] = False,
    replace: Annotated[bool, typer.Option("--replace", help="Replace the agent of this name.")] = False,
) -> None:
    """Register an agent. Unless told otherwise, it gets a token derived from each caller's."""
    from pydantic import SecretStr

    if context.args:  # refused here, since the usual error would print it
        raise InvalidCall("give a name and a URL only; a credential is asked for, or read from stdin")
    secret = SecretStr(read_secret(f"{name}'s token")) if credential else None
    auth: dict[str, Any] = {"credential": secret, "anonymous": anonymous, "tools": tool or None}
    made = await administer(
        "agents.add",
        name=name,
        url=url,
        description=description,
        replace=replace,
        insecure=insecure,
        **auth,
    )
    output.result(made, [f"Registered {name} at {made.url}. It is sent {_SENT[made.auth]}."])


@agents.command("list")
async def list_() -> None:
    """List the registered agents. `ferrule call agents.discover` lists every kind."""
    found = await administer("agents.list")
    rows = ((each.name, each.url, each.auth, ", ".join(each.skills)) for each in found)
    lines = output.table(("NAME", "URL", "TOKEN", "SKILLS"), rows) if found else ["No agent is registered."]
    output.result(found, lines)


@agents.command()
async def remove(name: Name) -> None:
    """Forget an agent and its credential."""
    removed = await administer("agents.remove", name=name)
    output.result(removed, [f"Removed {name}."])
