"""`mcp …`: the managed MCP servers."""

from __future__ import annotations

import os
import re
import shlex
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ferrule.cli import exits, mcp_configs, output
from ferrule.cli import mcp_views as views
from ferrule.cli.asking import agreed, can_ask
from ferrule.cli.invocation import administer, command_line, open_runtime
from ferrule.core.errors import Conflict, NotFound, nearest

if TYPE_CHECKING:
    from ferrule.mcp.managed.views import ServerInfo, TestResult

app = typer.Typer()
mcp = typer.Typer(help="Add, test, import and sync MCP servers.")
app.add_typer(mcp, name="mcp")
mcp.add_typer(mcp_configs.app)


def _many(*names: str, metavar: str, help: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=f"{help} Repeatable.")


Name = Annotated[str, typer.Argument(metavar="NAME")]
Words = list[str] | None
Allow = Annotated[Words, _many("--allow", metavar="VAR", help="Fill in ${VAR} at launch.")]


@mcp.command()
async def add(
    name: Name,
    words: Annotated[Words, typer.Argument(metavar="URL | -- COMMAND [ARGS]")] = None,
    env: Annotated[Words, _many("--env", "-e", metavar="NAME=VALUE", help="For a command.")] = None,
    header: Annotated[Words, _many("--header", "-H", metavar="'NAME: VALUE'", help="For a URL.")] = None,
    cwd: Annotated[str | None, typer.Option(metavar="DIR", help="Where the command starts.")] = None,
    transport: Annotated[str | None, typer.Option(metavar="TYPE", help="stdio, http or sse.")] = None,
    description: Annotated[str, typer.Option(metavar="TEXT", help="What it is for.")] = "",
    allow: Allow = None,
    replace: Annotated[bool, typer.Option("--replace", help="Overwrite a server of the same name.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Test it, and store nothing.")] = False,
) -> int:
    """Store a server. It is then available, and nothing is started.

    Put -- before a command, so that its options are not taken for these: add NAME -- npx -y PACKAGE
    """
    arguments: dict[str, Any] = _target(words or []) | {
        "env": _pairs("--env", env, "="),
        "headers": _pairs("--header", header, ":="),
        "cwd": cwd,
        "transport": transport,
        "allow": allow or (),
    }
    if dry_run:
        return _tested(await administer("mcp.probe", name=name, **arguments))
    arguments["description"] = description
    async with open_runtime() as runtime:
        try:
            server = await runtime.admin("mcp.add", name=name, replace=replace, **arguments)
        except Conflict:
            if name not in (each.name for each in await runtime.admin("mcp.list")):
                raise
            if not await agreed(f"There is a different MCP server named {name}. Replace it?"):
                raise Conflict(
                    f"there is a different MCP server named {name}; --replace overwrites it"
                ) from None
            server = await runtime.admin("mcp.add", name=name, replace=True, **arguments)
    _report(server)
    if server.state != "everywhere":
        output.note(*views.next_steps(name))
    return exits.DONE


@mcp.command("list")
async def list_() -> None:
    """List the stored servers. Nothing is started."""
    found = await administer("mcp.list")
    empty = "There are no MCP servers. Use `ferrule mcp add` or `ferrule mcp import`."
    output.result(found, views.servers(found) if found else [empty])
    output.warn(warning for server in found if server.enabled for warning in server.warnings)


@mcp.command()
async def show(name: Name) -> None:
    """Print a server's settings and its tools, as they were last listed."""
    server = await administer("mcp.show", name=name)
    output.result(server, views.page(server))
    output.warn(server.warnings)


@mcp.command()
async def test(
    name: Name,
    timeout: Annotated[float | None, typer.Option(metavar="SECONDS", help="30 by default.")] = None,
) -> int:
    """Connect with a throwaway client, and store the result and the tools."""
    return _tested(await administer("mcp.test", name=name, timeout_s=timeout))


@mcp.command()
async def enable(
    name: Name,
    everywhere: Annotated[
        bool | None, typer.Option("--everywhere/--no-everywhere", help="Put its tools in every catalog.")
    ] = None,
    ask: Annotated[
        str | None,
        typer.Option(metavar="WHICH", help="The tools that need approval: none, destructive or all."),
    ] = None,
    trusted: Annotated[
        bool | None, typer.Option("--trusted/--untrusted", help="Believe which tools are safe to repeat.")
    ] = None,
    tool: Annotated[Words, _many("--tool", metavar="TOOL", help="Switch this tool on.")] = None,
    allow: Allow = None,
    timeout: Annotated[float | None, typer.Option(metavar="SECONDS", help="For one call.")] = None,
    connect_timeout: Annotated[float | None, typer.Option(metavar="SECONDS", help="For starting.")] = None,
) -> None:
    """Make a server available, and change the settings that are given."""
    async with open_runtime() as runtime:
        if everywhere is None:
            everywhere = (await runtime.admin("mcp.show", name=name)).state == "everywhere"
        state = "everywhere" if everywhere else "available"
        settings: dict[str, Any] = {
            "ask": ask,
            "trusted": trusted,
            "tools_on": tool or (),
            "allow": allow or (),
        }
        settings |= {"timeout_s": timeout, "connect_timeout_s": connect_timeout}
        _report(await runtime.admin("mcp.configure", name=name, state=state, **settings))


@mcp.command()
async def disable(
    name: Name,
    tool: Annotated[Words, _many("--tool", metavar="TOOL", help="Switch only this tool off.")] = None,
    variable: Annotated[Words, _many("--variable", metavar="VAR", help="Only stop giving it this.")] = None,
) -> None:
    """Switch a server off, or some of its tools."""
    state = None if tool or variable else "off"
    _report(
        await administer("mcp.configure", name=name, state=state, tools_off=tool or (), forbid=variable or ())
    )


@mcp.command()
async def accept(
    name: Name,
    tools: Annotated[Words, typer.Argument(metavar="[TOOL]...")] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Accept without being asked.")] = False,
) -> int:
    """Show how a server's tools have changed, and let them be used again."""
    async with open_runtime() as runtime:
        held = {each.name: each for each in await runtime.admin("mcp.changes", name=name)}
        for tool in tools or ():
            if tool not in held:
                raise NotFound(f"{name}.{tool} is not held back{nearest(tool, held)}")
        shown, seen = [held[tool] for tool in tools or held], {}
        for change in shown:
            output.note([(f"{name}.{change.name} ({change.kind})", "bold")], *views.diff(change.diff))
            if yes or await agreed(f"Accept {name}.{change.name}?"):
                seen[change.name] = change.digest
        if seen:
            await runtime.admin("mcp.accept", name=name, tools=seen)
    outcome = f"Accepted {len(seen)} of {len(shown)}." if shown else f"No tool of {name} is held back."
    output.result([output.jsonable(each) | {"accepted": each.name in seen} for each in shown], [outcome])
    if shown and not (yes or can_ask()):
        output.note("Repeat this at a terminal, or with --yes.")
        return exits.WAITING
    return exits.DONE


@mcp.command()
async def login(
    name: Name,
    paste: Annotated[
        bool, typer.Option("--paste", help="Log in on another machine, and paste the code.")
    ] = False,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the address.")] = False,
    client_id: Annotated[str | None, typer.Option(metavar="ID", help="A client that is registered.")] = None,
    client_secret: Annotated[str | None, typer.Option(metavar="SECRET", help="That client's secret.")] = None,
    redirect_uri: Annotated[str | None, typer.Option(metavar="URL", help="That client's redirect.")] = None,
    scope: Annotated[str | None, typer.Option(metavar="SCOPES", help="Separated by spaces.")] = None,
    timeout: Annotated[float, typer.Option(metavar="SECONDS", help="For logging in.")] = 120,
    begin: Annotated[bool, typer.Option("--begin", help="Print the address, and do not wait.")] = False,
    finish: Annotated[
        str | None, typer.Option(metavar="URL", help="After --begin: the address that the browser ended on.")
    ] = None,
) -> None:
    """Authorize ferrule with a server's OAuth."""
    how = "paste" if paste else "print" if no_browser else "browser"
    client = {"client_id": client_id, "client_secret": client_secret, "redirect_uri": redirect_uri}
    if begin and finish:
        raise typer.BadParameter("give --begin first, and --finish in a second command")
    if begin:
        url = await administer("mcp.begin_login", name=name, scope=scope, **client)
        output.note(
            f"Open this address, and then run: {command_line('mcp', 'login', name, '--finish', 'URL')}"
        )
        return output.result({"name": name, "url": url}, [url])
    if finish:
        session = await administer("mcp.finish_login", name=name, ended_on=finish.strip())
    else:
        session = await administer("mcp.login", name=name, how=how, scope=scope, timeout_s=timeout, **client)
    output.result(session, [f"Logged in to {name}."])


@mcp.command()
async def logout(name: Name) -> None:
    """Forget a server's OAuth tokens, and revoke them."""
    output.result(await administer("mcp.logout", name=name), [f"Logged out of {name}."])


@mcp.command()
async def remove(name: Name) -> None:
    """Forget a server. Other agents' files are left as they are."""
    output.result(await administer("mcp.remove", name=name), [f"Removed {name}."])


def _tested(found: TestResult) -> int:
    name = found.name
    if found.success:
        heading = f"{name} works, and has {len(found.tools):,} tool{'s' * (len(found.tools) != 1)}."
        output.result(found, [heading, *(views.tools(found.tools) if found.tools else ())])
    else:
        output.result(found, views.failure(name, found))
    output.warn(found.warnings)
    return exits.DONE if found.success else exits.FAILED


def _report(server: ServerInfo) -> None:
    output.result(server, [views.summary(server)])
    output.warn(server.warnings)


def _target(words: list[str]) -> dict[str, Any]:
    if len(words) == 1 and re.match(r"\w+://", words[0]):
        return {"url": words[0]}
    if len(words) == 1 and not os.path.exists(words[0]):  # a whole command line in quotes
        try:
            words = shlex.split(words[0])
        except ValueError as error:
            raise typer.BadParameter(f"the command cannot be read: {error}") from None
    if not words or re.match(r"\w+://", words[0]):
        raise typer.BadParameter("give a URL alone, or -- and then a command")
    if re.match(r"[\w.-]+:\d+(/|$)|[\w-]+(\.[\w-]+)+/(\S*/)?(mcp|sse)/?$", words[0]) and not os.path.exists(
        words[0]
    ):
        raise typer.BadParameter("a URL starts with http:// or https://")
    if re.match(r"\w+=", words[0]):
        raise typer.BadParameter(f"give {words[0].partition('=')[0]} with --env, before the command")
    return {"command": words[0], "args": words[1:]}


def _pairs(option: str, given: Words, separators: str) -> dict[str, str] | None:
    """A mistake is not quoted, since it may be the secret itself."""
    pairs = [re.fullmatch(rf"(?s)\s*([^\s{separators}]+)\s*[{separators}](.*)", each) for each in given or ()]
    if not all(pairs):
        raise typer.BadParameter(f"{option} takes NAME{separators[0]}VALUE")
    return {pair[1]: pair[2].strip() if ":" in separators else pair[2] for pair in pairs if pair} or None
