"""`tools` and `call`: the catalog, and one of its operations."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from ferrule.cli import exits, output
from ferrule.cli.arguments import Args, read_arguments
from ferrule.cli.invocation import open_runtime
from ferrule.cli.output import Line
from ferrule.cli.run import Model, NoWait

if TYPE_CHECKING:
    from ferrule.gate.rules import Policy
    from ferrule.runtime.admin.tools import ToolInfo

SIGNATURE_WIDTH = 40
"""One tool with many parameters must not push every row's other columns off the screen."""

app = typer.Typer()


@app.command()
async def tools(query: Annotated[list[str] | None, typer.Argument(metavar="[QUERY]")] = None) -> None:
    """List the tools, or search them.

    They are the project's, those of the MCP servers that are on everywhere, and the services.
    """
    words = " ".join(query or ())
    async with open_runtime() as runtime:
        found = await runtime.admin("tools.list", query=words)
        servers = runtime.servers.everywhere(runtime.tenant)
        lines = _listing(found, runtime.gate.policy) if found else ["Nothing matches."] * bool(words)
        output.result(found, lines)
        if not (servers or runtime.catalog.own()):
            advice = 'Add serve = ["FILE.py:Class"] to its ferrule.toml.'
            output.note(f"{runtime.project.root} serves no tools of its own. {advice}")
        named = {each.name for each in servers}
        down = (each for each in await runtime.admin("tools.outages") if each.name not in named)
        output.warn(f"{each.name} is down: {each.problem}" for each in down)
        output.warn(await runtime.admin("mcp.problems") if servers else ())


@app.command()
async def call(
    name: Annotated[str, typer.Argument(metavar="NAME")],
    args: Args = "{}",
    key: Annotated[
        str | None,
        typer.Option("--idempotency-key", metavar="KEY", help="The same key gives the same outcome."),
    ] = None,
    no_wait: NoWait = False,
    model: Model = None,
) -> int:
    """Call one operation. Repeat the call to pick up a decision on it."""
    from ferrule.cli.attempt import Attempt
    from ferrule.journal.views import as_data
    from ferrule.runtime.terminal import at_terminal

    data = None
    async with Attempt(key, quiet=True) as attempt:
        arguments, wait = read_arguments(args), at_terminal() and not no_wait
        runtime = await attempt.enter(open_runtime(model=model))
        value = await runtime.call(name, arguments, idempotency_key=key, wait=wait, **attempt.hooks)
        data = as_data(runtime.journal, value)
    about = {"run_id": attempt.run and attempt.run.id, "approvals": attempt.approvals}
    if attempt.error is None:
        document = {"success": True, "data": data, "error": None, "fault": None}
        output.result(document | about, output.value_lines(data))
    else:
        attempt.explain()
        if attempt.status == exits.WAITING:
            output.note("Then repeat this call.")
        output.result(exits.failure(attempt.error) | about)
    return attempt.status


def _listing(found: list[ToolInfo], policy: Policy) -> Iterator[Line]:
    rows = (
        (
            (_signature(tool), "bold"),
            tool.effect,
            _approval(tool, policy),
            re.split(r"(?<=\.) |\n", tool.description, maxsplit=1)[0],
        )
        for tool in found
    )
    return output.table(("TOOL", "EFFECT", "APPROVAL", "DESCRIPTION"), rows)


def _approval(tool: ToolInfo, policy: Policy) -> str:
    if tool.approval is True:
        return "always"
    by_policy = "by policy" if policy.may_ask(tool.name, False, tool.server) else ""
    return ", or ".join(filter(None, (tool.approval or "", by_policy))) or "-"


def _signature(tool: ToolInfo) -> str:
    names = list((tool.input_schema or {}).get("properties", ()))
    for count in range(len(names), -1, -1):
        written = f"{tool.name}({', '.join(names[:count] + ['…'] * (count < len(names)))})"
        if len(written) <= SIGNATURE_WIDTH:
            break
    return written
