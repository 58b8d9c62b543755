"""How the `mcp` commands draw servers, tools and diffs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from ferrule.cli import output
from ferrule.cli.invocation import command_line
from ferrule.cli.output import Line, Piece

if TYPE_CHECKING:
    from ferrule.mcp.managed.views import Attempt, ServerInfo, ServerTool

_STYLES = {"off": "dim", "new": "yellow", "changed": "yellow", "clash": "yellow", "skipped": "yellow"}
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}


def servers(found: list[ServerInfo]) -> Iterator[Line]:
    rows = (
        ((s.name, "bold"), styled(s.state), _count(s), s.ask, _health(s), reach(s.transport)) for s in found
    )
    return output.table(("NAME", "STATE", "TOOLS", "ASK", "STATUS", "SERVER"), rows)


def summary(server: ServerInfo) -> str:
    asks = {"none": "", "destructive": ", asks before destructive tools", "all": ", asks before every tool"}
    state = "on everywhere" if server.state == "everywhere" else server.state
    off = ", ".join(tool.name for tool in server.tools if tool.status == "off")
    return f"{server.name} is {state}{', trusted' * server.trusted}{asks[server.ask]}." + (
        off and f" Off: {off}."
    )


def next_steps(name: str) -> Iterator[Line]:
    yield f"To try {name}: {command_line('mcp', 'test', name)}"
    yield f"To use its tools in every project: {command_line('mcp', 'enable', name, '--everywhere')}"


def page(server: ServerInfo) -> Iterator[Line]:
    yield summary(server)
    given = server.transport.get("env") or server.transport.get("headers") or {}
    facts = {
        "about": server.description,
        server.transport["type"]: reach(server.transport),
        "folder": server.transport.get("cwd"),
        "env" if "env" in server.transport else "headers": ", ".join(f"{k}={v}" for k, v in given.items()),
        "variables": ", ".join(name + " (not allowed)" * (not ok) for name, ok in server.variables.items()),
        "imported from": server.source,
        "last connected": server.last_connected and f"{server.last_connected:%Y-%m-%d %H:%M} UTC",
    }
    yield from (f"  {label}: {value}" for label, value in facts.items() if value)
    if server.failure:
        yield from failure(server.name, server.failure)
    if server.tools:
        yield from tools(server.tools)


def tools(found: Iterable[ServerTool]) -> Iterator[Line]:
    rows = (
        (
            (t.name, "bold"),
            styled(t.status),
            t.effect,
            "always" if t.approval else "-",
            t.description.partition("\n")[0],
        )
        for t in found
    )
    return output.table(("TOOL", "STATUS", "EFFECT", "APPROVAL", "DESCRIPTION"), rows)


def failure(name: str, attempt: Attempt) -> Iterator[Line]:
    yield [(f"{attempt.code}: ", "bold red"), f"{name}: {attempt.error}"]
    yield attempt.hint or ""
    if attempt.stderr:
        yield from ("Its last output:", *(f"  {line}" for line in attempt.stderr.splitlines()))


def reach(transport: dict[str, Any]) -> str:
    return str(transport.get("url") or " ".join([transport["command"], *transport["args"]]))


def diff(text: str) -> list[Line]:
    lines = text.replace("\r\n", "\n").removesuffix("\n").split("\n")
    return [[(line, _DIFF_STYLES.get(line[:1], ""))] for line in lines]


def styled(word: str) -> Piece:
    return word, _STYLES.get(word, "")


def _count(server: ServerInfo) -> str:
    on = sum(tool.status == "on" for tool in server.tools)
    if server.last_connected is None:
        return "?"
    return str(on) if on == len(server.tools) else f"{on} of {len(server.tools)}"


def _health(server: ServerInfo) -> Piece:
    if server.failure:
        return "needs login" if server.failure.needs_auth else str(server.failure.code), "red"
    return "ok" if server.last_connected else "untested"
