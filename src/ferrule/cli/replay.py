"""`replay` and `export`: test today's code against what a run recorded."""

from __future__ import annotations

import shutil
import sys
from pathlib import Path
from typing import Annotated

import typer

from ferrule.cli import exits, output
from ferrule.cli.invocation import open_runtime

app = typer.Typer()


@app.command()
async def replay(
    source: Annotated[str, typer.Argument(metavar="RUN|FILE")],
    agent: Annotated[
        str | None,
        typer.Option(metavar="FILE.py:FACTORY", help="Builds the agent, if the run's was built by hand."),
    ] = None,
) -> int:
    """Test today's code against a recording.

    No model is asked and no effect is made. The first difference is shown.
    """
    from ferrule.runtime.rehearsal.replay import names_a_file, replay

    async with open_runtime() as runtime:
        if names_a_file(source):
            found = await replay(source, agent)
        else:
            found = await runtime.admin("recordings.replay", id=source, agent=agent)
    output.result(found, found.describe(shutil.get_terminal_size((100, 0)).columns).split("\n"))
    return exits.DONE if found.same else exits.FAILED


@app.command()
async def export(
    run: Annotated[str, typer.Argument(metavar="RUN")],
    file: Annotated[
        str, typer.Option("-o", "--output", metavar="FILE", help="Where to write it; - is stdout.")
    ] = "-",
) -> None:
    """Write a run's recording as JSON, with secrets masked."""
    from ferrule.runtime.rehearsal.document import text_of, write_document

    async with open_runtime() as runtime:
        document = await runtime.admin("recordings.export", id=run)
    if file != "-":
        write_document(document, Path(file).expanduser())
        written = {"id": run, "file": file, "calls": len(document["calls"])}
        output.result(written, [f"Wrote the recording of run {run} to {file}"])
    elif output.as_json():
        output.result(document)
    else:
        sys.stdout.buffer.write(text_of(document).encode())
        sys.stdout.buffer.flush()
