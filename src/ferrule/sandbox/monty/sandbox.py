"""One session of the `monty` executor."""

from __future__ import annotations

import contextlib
import re
import traceback
from collections import Counter
from collections.abc import Mapping

import pydantic_monty as monty

from ferrule.core.codec import TAG, Json
from ferrule.core.errors import Conflict, Unavailable
from ferrule.sandbox.contract import Cell, Host, SandboxSpec
from ferrule.sandbox.monty.exchange import Exchange
from ferrule.sandbox.monty.prelude import RUNTIME
from ferrule.sandbox.monty.requests import Requests, Stopped
from ferrule.sandbox.monty.source import Source, rewrite
from ferrule.sandbox.monty.values import inward, value_class
from ferrule.sandbox.monty.worker import Worker
from ferrule.sandbox.output import clip
from ferrule.sandbox.wire import MAX_ERROR

_WORD = re.compile(r"\w+")
_MAX_FRAMES = 20
_CodeError = monty.MontyRuntimeError | monty.MontySyntaxError


class MontySandbox:
    def __init__(self, worker: Worker, spec: SandboxSpec, host: Host) -> None:
        self._worker, self._spec, self._host = worker, spec, host
        self._requests: Requests | None = None
        self._sources: dict[str, Source] = {}
        self._imports: dict[str, Json] = {}
        self._now = 0.0
        self._closed = False

    @classmethod
    async def open(cls, spec: SandboxSpec, host: Host) -> MontySandbox:
        worker = Worker(spec)
        await worker.start()
        return cls(worker, spec, host)

    @property
    def pid(self) -> int | None:
        return self._worker.pid

    @property
    def computing(self) -> bool:
        return self._requests is not None and self._requests.computing

    async def run(self, code: str, names: Mapping[str, Json], now: float) -> Cell:
        if self._closed:
            raise Conflict("this sandbox has ended and takes no more cells; open another")
        if self._requests:
            raise Conflict("this sandbox is already running a cell; wait for it to finish")
        self._requests = requests = Requests(self._host, self._spec, max(now, self._now), self._worker.kill)
        exchange = Exchange(self._worker, self._spec, requests)
        try:
            error = await self._attempt(exchange, code, names)
            await requests.finish()
            if requests.failure:
                raise requests.failure
            if requests.reason:
                error = f"{requests.reason} It was stopped, and its variables are gone."
                await self.close()
        except BaseException as failure:
            if not isinstance(failure, GeneratorExit):
                await self.close()
                await requests.finish()
            raise
        finally:
            self._requests, self._now = None, requests.now
        return Cell(
            stdout=exchange.stdout.take(),
            stderr=exchange.stderr.take(),
            error=None if exchange.returned else error and clip(error, MAX_ERROR),
            returned=exchange.returned,
            value=exchange.value,
            stopped=self._closed,
        )

    async def close(self) -> None:
        self._closed = True
        if self._requests:
            self._requests.stop("The sandbox was closed.")
            self._requests.cancel(calls=True)
        await self._worker.close()

    async def _attempt(self, exchange: Exchange, code: str, names: Mapping[str, Json]) -> str | None:
        try:
            return await self._evaluate(exchange, code, names)
        except (Stopped, Unavailable, RuntimeError, monty.MontyError) as error:
            exchange.requests.stop(f"The sandbox crashed ({error}).")
            return None

    async def _evaluate(self, exchange: Exchange, code: str, names: Mapping[str, Json]) -> str | None:
        await self._define(exchange, names, code)
        try:
            source = rewrite(inward(code), f"<cell {len(self._sources) + 1}>")
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            return "".join(traceback.format_exception_only(error)).rstrip()
        self._sources[f"<python-input-{self._worker.feeds}>"] = source
        errors = [await self._feed(exchange, source.rewritten)]
        if not exchange.returned:
            errors.append(await self._feed(exchange, f"{RUNTIME}.settle()"))
        unawaited, unfinished = await exchange.feed(f"{RUNTIME}.finish()")
        if unfinished and not (exchange.returned or any(errors)):
            exchange.stderr.write(f"{unfinished} unfinished task(s) were cancelled at the end of the cell.\n")
        for name, count in Counter(unawaited).items():
            times = f" {count} times" if count > 1 else ""
            exchange.stderr.write(f"{name}() was called{times} but never awaited, so it did not run.\n")
        return "\n".join(filter(None, errors)) or None

    async def _define(self, exchange: Exchange, names: Mapping[str, Json], code: str) -> None:
        """An import waits for the first cell that names it, since Monty may not have the module."""
        values = {}
        for name, data in names.items():
            self._imports.pop(name, None)
            if not (isinstance(data, dict) and data.get(TAG) == "import"):
                values[name] = data
            elif cls := value_class(data["module"], data.get("name")):
                values[name] = cls
            else:
                self._imports[name] = data
        lines = [f"{name} = {RUNTIME}.decode(_given.pop({name!r}))" for name in values if name.isidentifier()]
        await exchange.feed("\n".join([*lines, f"{RUNTIME}.begin()"]), _given=inward(values))
        for name in sorted(self._imports.keys() & set(_WORD.findall(code))):
            module, member = self._imports[name]["module"], self._imports.pop(name).get("name")
            statement = f"from {module} import {member}" if member else f"import {module}"
            with contextlib.suppress(monty.MontyRuntimeError, monty.MontySyntaxError):
                await exchange.feed(f"{statement} as {name}")
                continue
            exchange.stderr.write(f"{name} is not available: this Python (monty) cannot `{statement}`.\n")

    async def _feed(self, exchange: Exchange, code: str) -> str | None:
        try:
            await exchange.feed(code)
        except (monty.MontyRuntimeError, monty.MontySyntaxError) as error:
            if isinstance(error.exception(), MemoryError):
                limit = f"its limit of {self._spec.memory_mb:,} MB of memory"
                exchange.requests.stop(f"MemoryError: the cell needed more than {limit}.")
            exchange.requests.check()
            return None if exchange.returned else await self._traceback(exchange, error)
        return None

    async def _traceback(self, exchange: Exchange, error: _CodeError) -> str:
        """Of the lines that the model wrote, not those that they were rewritten to."""
        frames = []
        for frame in error.traceback():
            if source := self._sources.get(frame.filename):
                start = max((line for line in source.origins if line <= frame.line), default=0)
                line = source.origins.get(start, 1)
                place = f'File "{source.filename}", line {line}, in {frame.function_name or "<module>"}'
                frames.append(f"  {place}\n    {source.lines[line - 1].strip()}\n")
        kind, colon, message = error.display("type-msg").partition(": ")
        name = await exchange.feed(f"{RUNTIME}.true_name(*_given)", _given=[kind, message])
        heading = "Traceback (most recent call last):\n" if frames else ""
        return "".join([heading, *frames[-_MAX_FRAMES:], f"{name}{colon}{message}"])
