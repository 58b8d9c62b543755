"""One Monty process, driven from a thread of its own so that the loop is never blocked.

Monty's async interface can abort the interpreter at exit, so the sync one is used.
"""

from __future__ import annotations

import asyncio
import contextlib
import datetime as dt
import os
import signal
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import pydantic_monty as monty

from ferrule.core.descriptors import allow_many_descriptors
from ferrule.core.errors import ConfigError, Unavailable
from ferrule.sandbox.contract import SandboxSpec
from ferrule.sandbox.jail import Jail
from ferrule.sandbox.monty.prelude import prelude

T = TypeVar("T")

_GRACE_S = 5
_MAX_WRITTEN = 2**30


class Worker:
    def __init__(self, spec: SandboxSpec) -> None:
        self.zone = dt.timezone(dt.datetime.now().astimezone().utcoffset() or dt.timedelta())
        self.feeds = 0
        self.pid: int | None = None
        self._spec, self._grants = spec, _grants(spec)
        self._thread = ThreadPoolExecutor(1, "ferrule-monty")
        self._stack = contextlib.ExitStack()
        self._closing: asyncio.Future[None] | None = None
        self._busy = False

    async def start(self) -> None:
        try:
            await self.step(self._start)
        except BaseException as error:
            await self.close()
            if isinstance(error, OSError | RuntimeError | monty.MontyError):
                raise Unavailable(f"the monty executor did not start: {error}") from error
            raise

    async def step(self, function: Callable[..., T], *args: Any) -> T:
        return await asyncio.wrap_future(self._thread.submit(self._step, function, *args))

    def feed(self, code: str, inputs: dict[str, Any], printed: Callable[[Any, str], None]) -> Any:
        self.feeds += 1
        return self._session.feed_start(code, inputs=inputs, print_callback=printed, mount=self._mounts)

    def kill(self) -> None:
        """Only while it computes: a worker that is at rest is ended by its pool, which also reaps it."""
        pid, self.pid = self.pid, None
        if pid and self._busy:
            with contextlib.suppress(OSError):
                os.kill(pid, getattr(signal, "SIGKILL", signal.SIGTERM))

    async def close(self) -> None:
        if self._closing is None:
            self.kill()
            self._closing = asyncio.wrap_future(self._thread.submit(self._stack.close))
            self._thread.shutdown(wait=False)
            await asyncio.shield(self._closing)

    def _step(self, function: Callable[..., T], *args: Any) -> T:
        self._busy = True
        try:
            if self.feeds and self.pid is None:
                raise Unavailable("the sandbox was closed")
            return function(*args)
        finally:
            self._busy = False

    def _start(self) -> None:
        allow_many_descriptors()
        spec, enter = self._spec, self._stack.enter_context
        self._mounts = [
            enter(
                monty.MountDir(
                    host_path=path, virtual_path=_virtual(path), mode=mode, write_bytes_limit=_MAX_WRITTEN
                )
            )
            for path, mode in self._grants.items()
        ]
        limits: monty.ResourceLimits = {
            "max_memory": spec.memory_mb * 2**20,
            "max_suspensions": sys.maxsize,
            # The host keeps the time. This ends a worker whose host has died.
            "max_feed_duration_secs": min(spec.timeout_s, 1e9) + _GRACE_S,
        }
        policy: monty.OSPolicy = {
            "datetime": "call_host",
            "sleep": "call_host",
            "random_start": {"seed": str(spec.seed)},
            "timezone": {"offset_seconds": int(self.zone.utcoffset(None).total_seconds())},
        }
        pool = enter(monty.Monty(min_processes=0, max_processes=1))
        self._session = enter(pool.checkout(limits=limits, os_policy=policy))
        self._session.feed_run(prelude(), cwd=_virtual(Path.cwd()) if self._mounts else "/")
        self.pid, self.feeds = self._session.worker_pid, 1


def _virtual(path: Path) -> str:
    return path.as_posix().removeprefix(path.drive.replace("\\", "/"))


def _grants(spec: SandboxSpec) -> dict[Path, Any]:
    jail = Jail(read=spec.read, write=spec.write, home=spec.home)
    modes = dict.fromkeys(jail.read, "read-only") | dict.fromkeys(jail.write, "read-write")
    grants: dict[Path, Any] = {}
    for path, mode in sorted(modes.items()):
        outer = next((each for each in grants if path.is_relative_to(each)), None)
        if jail.home and (path.is_relative_to(jail.home) or jail.home.is_relative_to(path)):
            problem = f"it overlaps ferrule's home, {jail.home}; grant another folder"
        elif outer and grants[outer] in (mode, "read-write"):
            continue
        elif outer:
            problem = f"it is inside the readable folder {outer}; grant folders that do not overlap"
        elif not path.is_dir():
            problem = "it is a file; grant a folder"
        else:
            grants[path] = mode
            continue
        raise ConfigError(f"the monty executor cannot grant {path}: {problem}")
    return grants
