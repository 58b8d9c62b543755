"""The cells of one generation call. Each is a recorded flow, which a resume runs again for its variables."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Protocol

from ferrule import sandbox
from ferrule.agents.hooks import middleware_of
from ferrule.agents.host import AgentHost
from ferrule.agents.skills.held import sources_of
from ferrule.agents.strategies import CodeActConfig
from ferrule.core.codec import Json
from ferrule.core.errors import ConfigError, FerruleError, Unavailable
from ferrule.core.media import Media
from ferrule.core.operation import VERBATIM, Effect, Operation
from ferrule.core.plain import digest
from ferrule.core.secrets import scrub
from ferrule.gate.ambient import current_call
from ferrule.gate.call import Call
from ferrule.gate.stages.middleware import through

if TYPE_CHECKING:
    from ferrule.agents.agent import Agent

DEFAULT_TIMEOUT_S = 30.0


class CellStopped(FerruleError):
    """A limit or a crash ended the sandbox. The message is what the model is told."""


@dataclass(slots=True)
class Output:
    text: str
    failed: bool = False
    returned: bool = False
    value: str | None = None
    """What it returned, as the text of the sandbox's typed JSON."""
    media: Sequence[Media] = ()
    attached: Sequence[Media] = ()
    """The media in `value`, taken out so that the journal stores it by its hash."""


class Author(Protocol):
    """Whose code the cells are: a generation call's model, or a client in code mode."""

    agent: Agent
    call: Call

    @property
    def method_name(self) -> str: ...

    def connect(self) -> tuple[AgentHost, Callable[[str], dict[str, Json]]]:
        """For a new sandbox: what answers it, and what gives the names that a cell's code needs."""


class Cells:
    def __init__(self, author: Author, config: CodeActConfig) -> None:
        self._author, self._config = author, config
        self._sandbox: sandbox.Sandbox | None = None
        self._opened = 0
        self._operation = Operation(
            name="execute_python", handler=self._run, signature=VERBATIM, effect=Effect.FLOW, kind="cell"
        )
        if sandbox.executor_for(config.executor, config.confine) == "cpython":
            sandbox.warm()  # while the model is thinking

    async def run(self, code: str) -> Output:
        try:
            output: Output = await self._author.call.run.gate.call(self._operation, (), {"code": code})
        except CellStopped as stopped:
            await self.close()
            self._opened += 1
            output = Output(str(stopped), failed=True)
        return output

    def value_of(self, output: Output) -> Any:
        return self._host.crossing.read(output.value, output.attached)

    async def close(self) -> None:
        if open_one := self._sandbox:
            self._sandbox = None
            await open_one.close()

    async def _run(self, code: str) -> Output:
        agent = self._author.agent
        if not (chain := middleware_of(agent, "execute_python")):
            return await self._in_sandbox(code)
        from ferrule.agents.interception import ExecutePythonContext

        async def last(context: ExecutePythonContext) -> ExecutePythonContext:
            context.result = await self._in_sandbox(context.code)
            return context

        params = MappingProxyType({"method_name": self._author.method_name})
        result = await through(
            chain, ExecutePythonContext(agent, code, params), last, "execute_python", "result"
        )
        return result if isinstance(result, Output) else Output(str(result))

    async def _in_sandbox(self, code: str) -> Output:
        call = current_call()
        call.computing = lambda: self._sandbox is None or self._sandbox.computing
        call.time_limit_s = self._config.cell_timeout or DEFAULT_TIMEOUT_S
        box = self._sandbox or await self._open(call)
        self._host.begin(call)
        names = self._needed_by(code)
        cell = await box.run(code, names, call.record.started_at)
        parts = [cell.stdout, cell.stderr, cell.error, *self._host.remarks(cell)]
        if cell.stopped:
            parts.append(
                "The sandbox was restarted: the variables that you set are gone. Calls made so far stand."
            )
        text = scrub("\n".join(part.rstrip("\n") for part in parts if part))
        if cell.stopped:
            raise CellStopped(text)
        value, attached = self._host.crossing.write(cell.value) if cell.returned else (None, ())
        return Output(text, cell.error is not None, cell.returned, value, tuple(self._host.shown), attached)

    async def _open(self, call: Call) -> sandbox.Sandbox:
        config, author, run = self._config, self._author, call.run
        self._host, self._needed_by = author.connect()
        spec = sandbox.SandboxSpec(
            executor=config.executor,
            confine=config.confine,
            read=[Path(folder).expanduser().resolve() for folder in config.read] + sources_of(author.agent),
            write=[Path(folder).expanduser().resolve() for folder in config.write],
            home=run.gate.journal.home,
            seed=int(digest(f"{run.record.nonce} {author.call.record.id} {self._opened}")[:15], 16),
            timeout_s=config.cell_timeout or DEFAULT_TIMEOUT_S,
            memory_mb=config.memory_mb,
            max_stdout=author.agent._ferrule_settings.truncation.max_stdout_chars,
            max_stderr=author.agent._ferrule_settings.truncation.max_stderr_chars,
        )
        try:
            self._sandbox = await sandbox.open_sandbox(spec, self._host)
        except (ConfigError, Unavailable) as trouble:  # this machine's, not the run's
            if call.sheltered:
                raise
            run.stop("interrupted", trouble)
            await run.unwind(call)
        return self._sandbox
