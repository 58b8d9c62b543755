"""The `ferrule` command. Each command parses, calls the runtime, and renders.

An area is a module with a Typer `app`, listed in `app.AREAS`; `help.SECTIONS` places its commands.
They may be async, and use:

    invocation.open_runtime()   the runtime that `-C` names; `administer` for a single admin operation
    output.result(data, lines)  the one JSON document, or the lines for a person; `output.note` for progress
    exits                       return a status, or raise: any error becomes one message and its status

Only those modules and Typer are imported at the top of an area, so that `--help` stays quick.
"""

import sys
from typing import NoReturn


def main() -> NoReturn:
    try:
        from ferrule.cli.app import execute

        sys.exit(execute(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
