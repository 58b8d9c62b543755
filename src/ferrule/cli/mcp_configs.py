"""`mcp import` and `mcp sync`: other agents' config files."""

from __future__ import annotations

from dataclasses import replace as changed
from typing import TYPE_CHECKING, Annotated

import typer

from ferrule.cli import exits, output
from ferrule.cli import mcp_views as views
from ferrule.cli.asking import agreed, can_ask
from ferrule.cli.invocation import open_runtime

if TYPE_CHECKING:
    from ferrule.mcp.managed.importing import Candidate
    from ferrule.runtime.runtime import Runtime

app = typer.Typer()

DryRun = Annotated[bool, typer.Option("--dry-run", help="Only show what would happen.")]


@app.command("import")
async def import_(
    file: Annotated[str | None, typer.Argument(metavar="[FILE]")] = None,
    agent: Annotated[str | None, typer.Option("--from", metavar="AGENT", help="Only this agent's.")] = None,
    only: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only this server. Repeatable.")
    ] = None,
    allow: Annotated[
        list[str] | None,
        typer.Option(metavar="VAR", help="Allow this variable to those that use it. Repeatable."),
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Allow every variable that they use.")] = False,
    replace: Annotated[bool, typer.Option("--replace", help="Overwrite servers of the same names.")] = False,
    dry_run: DryRun = False,
) -> int:
    """Store the servers of a config file, or of every agent that is found. Nothing is started."""
    async with open_runtime() as runtime:
        if dry_run:
            found = await runtime.admin("mcp.plan_import", path=file, agent=agent, only=only or ())
        else:
            found = await runtime.admin(
                "mcp.import", path=file, agent=agent, only=only or (), replace=replace
            )
        output.warn(found.warnings)
        output.note(*([("error: ", "bold red"), error] for error in found.errors))
        servers = list(found.servers)
        if not dry_run:
            servers = [await _settled(runtime, each) for each in servers]
            stored = {each.name: each for each in servers if each.status not in ("clash", "skipped")}
            notes = [await _granted(runtime, each, allow or [], yes) for each in stored.values()]
            output.warn(warning for each in notes for warning in each)
    rows = (
        ((s.name, "bold"), views.styled(s.status), ", ".join(s.variables) or "-", s.source) for s in servers
    )
    table = output.table(("NAME", "WOULD BE" if dry_run else "STATUS", "VARIABLES", "FROM"), rows)
    output.result(servers, table if servers else ["No MCP servers were found."])
    if not dry_run and (added := next((each.name for each in servers if each.status == "added"), None)):
        output.note(*views.next_steps(added))
    if not dry_run and not can_ask() and any(each.status == "clash" for each in servers):
        again = "ferrule mcp import FILE --only NAME --replace"
        output.note(f"A clash leaves the stored server as it is. To overwrite it: {again}")
        return exits.BAD_INPUT
    return exits.FAILED if found.errors else exits.DONE


@app.command()
async def sync(
    agent: Annotated[str, typer.Argument(metavar="AGENT")],
    gateway: Annotated[
        bool, typer.Option("--gateway", help="Replace its imported entries with one that starts ferrule.")
    ] = False,
    undo: Annotated[bool, typer.Option("--undo", help="Take --gateway back.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Write without being asked.")] = False,
    dry_run: DryRun = False,
) -> int:
    """Write every server that is not off into an agent's user-level file, or put ferrule in their place."""
    how = "undo" if undo else "gateway" if gateway else "servers"
    async with open_runtime() as runtime:
        plan = await runtime.admin("mcp.plan_sync", agent=agent, how=how)
        if plan.changed and not output.as_json():
            output.note(*views.diff(plan.diff), *plan.settings)
        output.warn(plan.notes)
        if plan.changed and not dry_run and (yes or await agreed(f"Write this to {plan.path}?")):
            plan = await runtime.admin("mcp.sync", agent=agent, digest=plan.digest, how=how)
    if plan.written:
        lines = [f"Wrote {plan.path}.", *([f"Its backup is {plan.backup}."] if plan.backup else ())]
        if how == "gateway":
            lines.append(f"Restart the agent. To take this back: ferrule mcp sync {plan.agent} --undo")
        output.result(plan, lines)
        return exits.DONE
    output.result(plan, ["Nothing was written." if plan.changed else f"{plan.path} needs no change."])
    if plan.changed and not (dry_run or can_ask()):
        output.note("Repeat this at a terminal, or with --yes.")
        return exits.WAITING
    return exits.DONE


async def _settled(runtime: Runtime, server: Candidate) -> Candidate:
    if server.status != "clash":
        return server
    if not await agreed(f"Replace the stored {server.name} with the one in {server.source}?"):
        return server
    again = await runtime.admin(
        "mcp.import", path=server.source, agent=server.agent, only=[server.name], replace=True
    )
    return changed(server, status=again.servers[0].status)


async def _granted(
    runtime: Runtime, server: Candidate, named: list[str], everything: bool
) -> tuple[str, ...]:
    """Asks about a new server's variables, and gives the warnings that are left."""
    if not server.variables:
        return ()
    stored = await runtime.admin("mcp.show", name=server.name)
    wanted = [name for name, allowed in stored.variables.items() if not allowed]
    allow = [name for name in wanted if everything or name in named]
    for name in wanted if server.status != "unchanged" else ():
        question = f"Give {server.name} ({views.reach(stored.transport)}) the value of {name} when it starts?"
        if name not in allow and await agreed(question):
            allow.append(name)
    if allow:
        stored = await runtime.admin("mcp.configure", name=server.name, allow=allow)
    return stored.warnings  # type: ignore[no-any-return]
