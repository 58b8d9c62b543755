"""Turns an exported recording into a regression test."""

from __future__ import annotations

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from ferrule.runtime.project import SETTINGS
from ferrule.runtime.rehearsal.replay import replay
from ferrule.runtime.rehearsal.report import Replay


def assert_replays(
    path: str | os.PathLike[str], agent: Any = None, *, project: str | os.PathLike[str] | None = None
) -> Replay:
    """Fail with the first difference between today's code and the recording. Async tests may call it too.

    Args:
        agent: An agent, its class or its factory. With none, the factory that the recording names.
        project: With none, the nearest folder above the file with a `ferrule.toml`, or the current project.
    """
    __tracebackhide__ = True
    file = Path(path).expanduser().absolute()
    project = project or next((folder for folder in file.parents if (folder / SETTINGS).exists()), None)
    work = replay(file, agent, project=project)
    if asyncio._get_running_loop() is None:
        # With a factory, the runner leaves the thread's current event loop as the test set it.
        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
            found = runner.run(work)
    else:
        with ThreadPoolExecutor(1) as apart:
            found = apart.submit(asyncio.run, work).result()
    if not found.same:
        raise AssertionError(
            f"{found}\n\nIf the change is meant, record the run again and export it to {path}"
        )
    return found
