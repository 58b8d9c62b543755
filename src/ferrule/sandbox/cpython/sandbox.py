"""One session of the `cpython` executor, as the host sees it."""

from __future__ import annotations

import signal
from collections.abc import Mapping

from ferrule.core.codec import Json
from ferrule.core.errors import Conflict
from ferrule.sandbox.contract import Cell, Host, SandboxSpec
from ferrule.sandbox.cpython.exchange import Exchange, out_of_memory
from ferrule.sandbox.cpython.process import GuestProcess
from ferrule.sandbox.wire import OUT_OF_MEMORY, OUT_OF_TIME, frame


class CPythonSandbox:
    def __init__(self, guest: GuestProcess, spec: SandboxSpec, host: Host) -> None:
        self._guest, self._spec, self._host = guest, spec, host
        self._exchange: Exchange | None = None
        self._unsent = b""
        self._closed = False

    @classmethod
    async def open(cls, spec: SandboxSpec, host: Host) -> CPythonSandbox:
        return cls(await GuestProcess.start(spec), spec, host)

    @property
    def pid(self) -> int:
        return self._guest.pid

    @property
    def computing(self) -> bool:
        return self._exchange is not None and self._exchange.computing

    async def run(self, code: str, names: Mapping[str, Json], now: float) -> Cell:
        if self._closed:
            raise Conflict("this sandbox has ended and takes no more cells; open another")
        if self._exchange:
            raise Conflict("this sandbox is already running a cell; wait for it to finish")
        order = self._unsent + frame(["run", code, dict(names), now])
        self._exchange = exchange = Exchange(self._guest, self._spec, self._host, now)
        try:
            exchange.begin(order)
            await exchange.over.wait()
            if exchange.failure:
                raise exchange.failure
            return await self._outcome(exchange)
        except BaseException as error:
            if not isinstance(error, GeneratorExit):
                await self.close()
            raise
        finally:
            self._exchange = None

    async def close(self) -> None:
        self._closed = True
        exchange = self._exchange
        if exchange:
            exchange.abandon()
        self._guest.channel.close()
        await self._guest.reap()
        if exchange:
            await exchange.over.wait()

    async def _outcome(self, exchange: Exchange) -> Cell:
        error, stopped = exchange.error, exchange.stopping
        self._unsent = exchange.unsent
        if stopped:
            self._closed = True
            self._guest.channel.close()
            status = await self._guest.reap()
            reason = exchange.reason or self._cause_of_death(status)
            error = f"{error or ''}{reason} It was stopped, and its variables are gone."
        return Cell(
            stdout=exchange.stdout,
            stderr=exchange.stderr,
            error=None if exchange.returned else error,
            returned=exchange.returned,
            value=exchange.value,
            stopped=stopped,
        )

    def _cause_of_death(self, status: int | None) -> str:
        if status == OUT_OF_MEMORY:
            return out_of_memory(self._spec)
        if status == OUT_OF_TIME:
            limit = f"{self._spec.timeout_s:g} s"
            return f"TimeoutError: the code's threads kept computing for more than the limit of {limit}."
        if status is None:
            return "The sandbox lost its forkserver."
        if status < 0:
            return f"The sandbox crashed ({signal.strsignal(-status)})."
        return f"The sandbox exited with status {status}."
