"""Work that is handed to a thread pool stays inside its call, as it does with `asyncio.to_thread`.

A pool's threads have no context. A tool called there would be a run of its own, and a resume would repeat it.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from ferrule.gate.ambient import CALL, enclosing_call


def follow_into_pools() -> None:
    """Python has no hook for this, so `submit` is wrapped. `map` and `run_in_executor` go through it."""
    plain: Callable[..., Future[Any]] = ThreadPoolExecutor.submit

    @functools.wraps(plain)
    def submit(
        pool: ThreadPoolExecutor, work: Callable[..., Any], /, *args: Any, **kwargs: Any
    ) -> Future[Any]:
        call = enclosing_call()
        # A `once` call is not entered again, and the work that it leaves behind may outlive its run.
        if call is None or call.operation.effect == "once":
            return plain(pool, work, *args, **kwargs)

        def inside() -> Any:
            token = CALL.set(call)
            try:
                return work(*args, **kwargs)
            finally:
                CALL.reset(token)

        return plain(pool, inside)

    ThreadPoolExecutor.submit = submit  # type: ignore[assignment]
