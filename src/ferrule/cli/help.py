"""What `--help` prints: commands by what they are for, each with a whole sentence."""

from __future__ import annotations

import re
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup

SECTIONS = {
    "Start": ("init", "new", "doctor"),
    "Run agents and tools": ("run", "resume", "chat", "tools", "call"),
    "Answer what waits for a person": ("approvals", "approve", "reject", "answer", "resolve", "revoke"),
    "Inspect and test": ("runs", "show", "chats", "stats", "cancel", "export", "replay", "policy"),
    "Add tools and data": (
        *("mcp", "skills", "connectors", "agents"),
        *("credentials", "knowledge", "memory", "files"),
    ),
    "Serve": ("serve", "token", "console", "fronts", "companions", "sessions", "tenants", "worker"),
    "Look after the data": ("prune", "backup", "restore", "migrate", "key"),
}


def apply_to(app: typer.Typer) -> None:
    for command in app.registered_commands:
        command.cls = _Command
    for group in app.registered_groups:
        group.cls = _Group
        assert group.typer_instance is not None
        apply_to(group.typer_instance)


class Root(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for title, names in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), _summary(self.commands[name])) for name in names])


class _Group(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, _summary(command)) for name, command in self.commands.items()])

    def invoke(self, ctx: Any) -> Any:
        if not ctx._protected_args:
            ctx.fail(f"{ctx.command_path} needs a command: {', '.join(self.commands)}")
        return super().invoke(ctx)


class _Command(TyperCommand):
    """Arguments appear as their `metavar` is written, and are listed only if there is more to say."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return ["[OPTIONS]", *(each.metavar for each in self._arguments())]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        options = (each for each in self.get_params(ctx) if each.param_type_name == "option")
        sections = {
            "Arguments": [(each.metavar, each.help) for each in self._arguments() if each.help],
            "Options": [record for each in options if (record := each.get_help_record(ctx))],
        }
        for title, rows in sections.items():
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)

    def _arguments(self) -> list[Any]:
        return [each for each in self.params if each.param_type_name == "argument"]


def _summary(command: Any) -> str:
    return re.split(r"(?<=\.)\s", command.help, maxsplit=1)[0]
