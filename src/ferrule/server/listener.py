"""The server's life: listen, load the project, carry its runs on, serve, and wind down."""

from __future__ import annotations

import asyncio
import errno
import gc
import socket
import time
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import uvicorn

from ferrule.core.descriptors import allow_many_descriptors
from ferrule.core.errors import ConfigError
from ferrule.runtime.periodic_mining import keep_mining
from ferrule.runtime.runtime import Runtime
from ferrule.runtime.server_settings import FRONTS, ServerSettings
from ferrule.server.app import App
from ferrule.server.connections import Connection

KEEP_ALIVE_S = 75
"""Longer than clients and load balancers keep an idle connection, so that they are the ones to close it."""


def listen(settings: ServerSettings) -> socket.socket:
    """First of all, so that a second server on a busy port has run none of the project's code."""
    if not any(map(settings.serves, FRONTS)):
        why = "every front is off" if settings.loopback else f"{settings.host} is beyond loopback"
        raise ConfigError(f"{why}, so name the fronts to serve: --enable {' --enable '.join(FRONTS)}")
    allow_many_descriptors()
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        return socket.create_server((settings.host, settings.port), family=family, backlog=2048)
    except (OSError, TypeError, UnicodeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            advice = "stop what listens there, or choose another with --port (0 takes a free one)"
            raise ConfigError(f"port {settings.port} on {settings.host} is in use; {advice}") from None
        why = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        raise ConfigError(f"cannot listen on {settings.host} port {settings.port}: {why}") from None


def address_of(listening: socket.socket) -> str:
    """Where a client on this machine reaches it."""
    host, port = listening.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def calm_collector() -> None:
    """For a process that only serves: what it has loaded stays, and what a request makes is soon freed."""
    gc.freeze()
    gc.set_threshold(20_000)


async def serve(app: App, listening: socket.socket, stop: asyncio.Event, ready: Callable[[], None]) -> None:
    """Until `stop` is set. Requests and runs then share one grace period; what outlasts it can be resumed."""
    runtime: Runtime = app.runtime
    # Listing builds the services. Left to the first request, that would hold up every other, or fail them.
    list(await runtime.load())
    async with app:
        runtime.carry_on()
        runtime.background.attend(keep_mining(runtime))
        server = _Server(app, stop, ready)
        await server.serve([listening])
        if cut_short := server.server_state.tasks:
            await asyncio.wait(cut_short, timeout=app.settings.read_timeout_s)
    await runtime.aclose(max(0, server.deadline - time.monotonic()))


class _Server(uvicorn.Server):
    def __init__(self, app: App, stop: asyncio.Event, ready: Callable[[], None]) -> None:
        connection: Any = type("Connection", (Connection,), {"read_timeout_s": app.settings.read_timeout_s})
        config = uvicorn.Config(
            app,
            http=connection,
            ws="none",
            lifespan="off",
            interface="asgi3",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=KEEP_ALIVE_S,
            timeout_graceful_shutdown=app.settings.grace_s,  # type: ignore[arg-type]
        )
        super().__init__(config)
        self._app, self._stop, self._ready = app, stop, ready
        self.deadline = 0.0

    def capture_signals(self) -> Any:
        return nullcontext()  # they are the command's

    async def main_loop(self) -> None:
        self._ready()
        ticking = asyncio.create_task(super().main_loop())
        try:
            await self._stop.wait()
        finally:
            ticking.cancel()
        self.deadline = time.monotonic() + self._app.settings.grace_s
        self._app.stopping.set()
