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
MaxCost = Annotated[
    str | None, typer.Option(metavar="DOLLARS", help="A cap on the cost of models, over all resumes.")
]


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
    max_cost: MaxCost = None,
    each: Annotated[
        str | None, typer.Option(metavar="FILE", help="Start a run for each row of CSV or JSON Lines.")
    ] = None,
    id_field: Annotated[
        str | None, typer.Option(metavar="NAME", help="With --each, names each run. id unless set.")
    ] = None,
    concurrency: Annotated[
        int | None, typer.Option(metavar="N", help="With --each, runs at once. 4 unless set.")
    ] = None,
) -> int:
    """Run an agent, showing its steps."""
    from ferrule.cli.attempt import Attempt
    from ferrule.runtime.factories import load_entry

    if each is not None:
        from ferrule.cli.batch import carry_out, rows_file
        from ferrule.runtime.batch import DEFAULT_CONCURRENCY, Batch

        async with open_runtime(model=model) as runtime:
            root, shared = runtime.project.root, read_arguments(args)
            entry, rows = load_entry(target, root), rows_file(each, root)
            batch = Batch(runtime, *entry, rows, id_field=id_field or "id", args=shared, name=id)
            at_once = DEFAULT_CONCURRENCY if concurrency is None else concurrency
            return await carry_out(batch, at_once, max_cost, quiet=quiet)
    if id_field is not None or concurrency is not None:
        raise InvalidCall("--id-field and --concurrency go with --each FILE")
    async with Attempt(id, quiet=quiet) as attempt:
        arguments = read_arguments(args)
        runtime = await attempt.enter(open_runtime(model=model))
        operation, factory = runtime.target(*load_entry(target, runtime.project.root))
        options = runtime.options(
            id=id, wait=not no_wait, kind="run", factory=factory, max_cost=max_cost, **attempt.hooks
        )
        await runtime.gate.call(operation, (), arguments, options)
    return attempt.conclude()


@app.command()
async def resume(
    id: Annotated[str | None, typer.Argument(metavar="[RUN]")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Every unfinished run of the project.")] = False,
    no_wait: NoWait = False,
    model: Model = None,
    quiet: Quiet = False,
    max_cost: MaxCost = None,
) -> int:
    """Carry a run on from where it was."""
    from ferrule.cli.attempt import Attempt
    from ferrule.cli.unfinished import resume_all

    if everything == (id is not None):
        raise InvalidCall("resume takes either a run's id or --all")
    if everything and max_cost is not None:
        raise InvalidCall("--max-cost moves one cap: name a run, or run its batch again")
    if id is None:
        async with open_runtime(model=model) as runtime:
            return await resume_all(runtime, wait=not no_wait)
    async with Attempt(id, quiet=quiet) as attempt:
        runtime = await attempt.enter(open_runtime(model=model))
        await runtime.resume(id, wait=not no_wait, max_cost=max_cost, **attempt.hooks)
    return attempt.conclude()
