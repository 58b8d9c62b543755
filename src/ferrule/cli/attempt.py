"""One command's attempt at a run. However it ends, what is reported is what the journal says."""

from __future__ import annotations

import asyncio
from contextlib import AsyncExitStack
from typing import Any, Self

from ferrule.cli import exits, output, steps
from ferrule.cli.invocation import command_line
from ferrule.cli.signals import interruption
from ferrule.cli.waiting import requests
from ferrule.core.errors import Conflict, NotFound
from ferrule.core.response import describe
from ferrule.gate.run import Run
from ferrule.journal.records import FINISHED
from ferrule.journal.views import Approval, RunInfo, run_view
from ferrule.runtime.runtime import Runtime


class Attempt:
    """`async with` it round the work, which it takes any error from; then `conclude`."""

    def __init__(self, id: str | None, *, quiet: bool) -> None:
        self.id = id
        self.error: BaseException | None = None
        self.run: RunInfo | None = None
        self.approvals: list[Approval] = []
        self.hooks: dict[str, Any] = {"on_open": self._opened, "observer": None if quiet else steps.Live()}
        """For the run's options."""
        self._quiet, self._began = quiet, False
        self._runtime: Runtime | None = None
        self._stack = AsyncExitStack()

    async def enter(self, runtime: Runtime) -> Runtime:
        self._runtime = await self._stack.enter_async_context(runtime)
        return runtime

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> bool:
        async with self._stack:
            stopped = isinstance(error, asyncio.CancelledError | KeyboardInterrupt)
            self.error = interruption() if stopped else error
            if self._runtime is not None:
                self.look(self._runtime)
        return True

    def look(self, runtime: Runtime) -> None:
        if self.id is None or not self.id.isprintable():
            return
        try:
            record = runtime.journal.find(runtime.tenant, runtime.gate.project, self.id)
        except (NotFound, ValueError):
            return
        if record.project == runtime.gate.project:
            self.run = run_view(runtime.journal.values(), record)
            self.approvals = runtime.handle(self.id).approvals

    @property
    def refused(self) -> bool:
        """Whether the error is about this command, and not the outcome of the run that it names."""
        if self.error is None or self.run is None:
            return self.error is not None
        return not self._began and (
            isinstance(self.error, Conflict) or describe(self.error) != self.run.error
        )

    @property
    def status(self) -> int:
        if self.error is None:
            return exits.DONE
        if self.run and self.run.status in FINISHED and not self.refused:
            return exits.FAILED
        return exits.status_of(self.error)

    def document(self) -> dict[str, Any]:
        error = None if self.error is None or self.status == exits.WAITING else describe(self.error)
        if self.run is None or (self.refused and self.run.status in FINISHED):
            return {"id": self.id, "status": "failed", "result": None, "error": error, "approvals": []}
        return {**output.jsonable(self.run), "error": error, "approvals": self.approvals}

    def conclude(self) -> int:
        run = self.run
        result = output.value_lines(run.result) if run and not self.error and run.result is not None else []
        self.explain()
        if run and not self.refused:
            spent = f", {run.turns:,} turn{'s' * (run.turns != 1)}" if run.turns else ""
            spent += f", {run.tokens:,} tokens" if run.tokens else ""
            spent += f", {steps.dollars(run.cost)}" if run.cost else ""
            earlier = " earlier" if not self._began and run.status in FINISHED else ""
            if self.error or not self._quiet:
                output.note([f"run {run.id} ", steps.status(run.status), earlier, spent])
            if run.status not in FINISHED:
                output.note(f"To carry on: {command_line('resume', run.id, within=run.project)}")
            elif earlier and self.error:
                output.note("Nothing ran this time. To start afresh, give the run another --id.")
        output.result(self.document(), result)
        return self.status

    def explain(self) -> None:
        if self.error is not None and not (self.status == exits.WAITING and self.approvals):
            exits.explain(self.error)
        if not self.refused:
            output.note(*requests(self.approvals))

    def _opened(self, run: Run) -> None:
        if not self._began and not self._quiet:
            output.note([(f"run {run.record.id}", "bold")])
        self.id, self._began = run.record.id, True
