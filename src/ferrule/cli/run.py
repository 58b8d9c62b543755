"""`run` and `resume`: carry a run out, showing its steps."""

from __future__ import annotations

from typing import Annotated

import typer

from ferrule.cli.arguments import Args, read_arguments
from ferrule.cli.invocation import open_runtime
from ferrule.core.errors import InvalidCall

app = typer.Typer()

NoWait = Annotated[bool, typer.Option("--no-wait", help="Exit with 3 instead of waiting for a person.")]
Model = Annotated[
    str | None, typer.Option(metavar="PROVIDER/NAME", help="The model for agents that name none.")
]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Do not show the steps.")]


@app.command()
async def run(
    target: Annotated[str, typer.Argument(metavar="FILE.py:Class.method")],
    args: Args = "{}",
    id: Annotated[
        str | None,
        typer.Option("--id", metavar="ID", help="The same id resumes the run, or gives its result."),
    ] = None,
    no_wait: NoWait = False,
    model: Model = None,
    quiet: Quiet = False,
) -> int:
    """Run an agent, showing its steps."""
    from ferrule.cli.attempt import Attempt
    from ferrule.runtime.factories import load_entry

    async with Attempt(id, quiet=quiet) as attempt:
        arguments = read_arguments(args)
        runtime = await attempt.enter(open_runtime(model=model))
        operation, factory = runtime.target(*load_entry(target, runtime.project.root))
        options = runtime.options(id=id, wait=not no_wait, kind="run", factory=factory, **attempt.hooks)
        await runtime.gate.call(operation, (), arguments, options)
    return attempt.conclude()


@app.command()
async def resume(
    id: Annotated[str | None, typer.Argument(metavar="[RUN]")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Every unfinished run of the project.")] = False,
    no_wait: NoWait = False,
    model: Model = None,
    quiet: Quiet = False,
) -> int:
    """Carry a run on from where it was."""
    from ferrule.cli.attempt import Attempt
    from ferrule.cli.unfinished import resume_all

    if everything == (id is not None):
        raise InvalidCall("resume takes either a run's id or --all")
    if id is None:
        async with open_runtime(model=model) as runtime:
            return await resume_all(runtime, wait=not no_wait)
    async with Attempt(id, quiet=quiet) as attempt:
        runtime = await attempt.enter(open_runtime(model=model))
        await runtime.resume(id, wait=not no_wait, **attempt.hooks)
    return attempt.conclude()
