"""A tool's `timeout_s`, whichever way its call came in."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable
from typing import Any

from ferrule.core.errors import FerruleError, OutcomeUnknown, TimedOut
from ferrule.core.operation import Effect, Operation


async def within_limit(operation: Operation, work: Awaitable[Any], advice: str = "") -> Any:
    """A `TimeoutError` of the tool's own passes through as it is."""
    try:
        async with asyncio.timeout(operation.timeout_s) as limit:
            return await work
    except TimeoutError:
        if limit.expired():
            raise timed_out(operation, advice) from None
        raise


def timed_out(operation: Operation, advice: str = "", *, started: bool = True) -> FerruleError:
    """A `once` call that has started may have taken effect. `advice` says what to do about that."""
    what = f"{operation.name} took longer than its limit of {operation.timeout_s:g} s"
    return OutcomeUnknown(what + advice) if started and operation.effect is Effect.ONCE else TimedOut(what)
