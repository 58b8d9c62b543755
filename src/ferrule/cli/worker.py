"""`worker`: carries out the runs that a cluster's serving processes hand to Temporal."""

from __future__ import annotations

import asyncio
import logging
import os
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ferrule.cli import invocation, output
from ferrule.cli.run import Model
from ferrule.cli.serve import stop_on_signals
from ferrule.core.errors import ConfigError

if TYPE_CHECKING:
    from ferrule.cluster.settings import TemporalSettings

app = typer.Typer()


@app.command()
def worker(
    slots: Annotated[
        int, typer.Option(metavar="N", min=1, max=10_000, help="How many runs it carries out at once.")
    ] = 32,
    grace: Annotated[
        int, typer.Option(metavar="SECONDS", min=0, max=86_400, help="How long it may drain on SIGTERM.")
    ] = 25,
    model: Model = None,
) -> Any:
    """Carry out a cluster's runs. They come from the Temporal at FERRULE_TEMPORAL_ADDRESS."""
    from ferrule.cluster.settings import from_environment

    invocation.refuse_tenant("a worker")
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.WARNING)
    if (settings := from_environment()) is None:
        raise ConfigError(
            "a worker needs FERRULE_TEMPORAL_ADDRESS. On one machine, `ferrule serve` carries runs out itself"
        )
    return asyncio.run(_work(settings, slots, grace, model))


async def _work(settings: TemporalSettings, slots: int, grace_s: int, model: str | None) -> None:
    from ferrule.cluster.connection import queue_of
    from ferrule.cluster.worker import work
    from ferrule.runtime.runtime import Runtime

    async with Runtime(project=invocation.project, model=model, front="serve") as runtime:
        if model is not None:
            runtime.gate.model()  # so that a misspelt name stops the start, and not a run
        stop, queue = asyncio.Event(), queue_of(runtime.gate.project)

        def ready() -> None:
            stop_on_signals(stop, grace_s)
            facts = {"queue": queue, "slots": slots, "owner": runtime.journal.owners.me, "pid": os.getpid()}
            said = f"Working on {runtime.project.root}, {slots} at once, from {queue} at {settings.address}"
            output.result(facts, [said])

        await work(runtime, settings, slots=slots, grace_s=grace_s, stop=stop, ready=ready)
