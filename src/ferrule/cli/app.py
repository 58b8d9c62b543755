"""Gathers the areas into one command, and sees one invocation through to its exit status."""

from __future__ import annotations

import importlib
import inspect
from collections.abc import Sequence
from itertools import takewhile
from typing import Annotated, Any

import typer

import ferrule
from ferrule.cli import exits, help, invocation, output

AREAS = (
    "init",
    "new",
    "doctor",
    "run",
    "runs",
    "approvals",
    "tools",
    "mcp",
    "skills",
    "chat",
    "replay",
    "policy",
    "token",
    "companions",
    "credentials",
    "files",
    "connectors",
    "memory",
    "agents",
    "knowledge",
    "serve",
    "worker",
    "console",
    "fronts",
    "upkeep",
)


def execute(arguments: Sequence[str]) -> int:
    # Before parsing, so that a mistake in the rest of the line is reported as JSON too.
    if "--json" in takewhile(lambda argument: argument != "--", arguments):
        output.use_json()
    try:
        status = _command().main(arguments or ["--help"], prog_name="ferrule", standalone_mode=False)
        if inspect.iscoroutine(status):
            from ferrule.cli.signals import run_until_signalled

            status = run_until_signalled(status)
    except (Exception, SystemExit) as error:
        return exits.report(error)
    return int(status or exits.DONE)


def _command() -> Any:
    app = typer.Typer(
        cls=help.Root,
        epilog="To begin: ferrule init shop. For more on a command: ferrule COMMAND --help.",
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    app.callback(invoke_without_command=True)(_ferrule)
    for area in AREAS:
        app.add_typer(importlib.import_module(f"ferrule.cli.{area}").app)
    help.apply_to(app)
    command = typer.main.get_command(app)
    _add_options(command, _shared_options())
    return command


def _ferrule(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Tools for AI agents that are checked, approved and never run twice.

    Exit status: 0 done, 1 failed, 2 bad usage or input, 3 waiting for a person.
    """
    if version:
        output.result({"version": ferrule.__version__}, [f"ferrule {ferrule.__version__}"])
        raise typer.Exit
    if context.invoked_subcommand is None:
        context.fail("Missing command.")


def _shared(
    project: Annotated[
        str | None,
        typer.Option("-C", metavar="DIR", help="The project's folder.", callback=invocation.choose_project),
    ] = None,
    tenant: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The tenant, if not `default`.", callback=invocation.choose_tenant),
    ] = None,
    json: Annotated[
        bool, typer.Option("--json", help="Print one JSON document, and all else on stderr.")
    ] = False,
) -> None:
    """The options that every command takes, before or after its name."""


def _shared_options() -> list[Any]:
    holder = typer.Typer(add_completion=False)
    holder.command()(_shared)
    options = typer.main.get_command(holder).params
    for option in options:
        option.expose_value = False
    return options


def _add_options(command: Any, options: list[Any]) -> None:
    command.params += options
    for inner in getattr(command, "commands", {}).values():
        _add_options(inner, options)
