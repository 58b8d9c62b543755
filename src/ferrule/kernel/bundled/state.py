from __future__ import annotations

import heapq
import math
import time
from copy import deepcopy
from typing import Annotated, Any

from pydantic import Field

from ferrule.catalog.marks import tool
from ferrule.core.errors import InvalidCall
from ferrule.kernel.bundled.base import BundledTool

MAX_KEYS = 1_000_000
_SPARE_EXPIRIES = 100

Seconds = Annotated[float, Field(gt=0)]


class StateTool(BundledTool):
    """Values by key and namespace, in this process's memory. They are copied in and out."""

    name = "state"

    def setup(self) -> None:
        self._spaces: dict[str, dict[str, tuple[Any, float]]] = {}
        self._expiries: list[tuple[float, str, str]] = []
        self._prune_at = _SPARE_EXPIRIES

    @tool(effect="idempotent")
    async def set(self, key: str, value: Any, namespace: str = "default", ttl: Seconds | None = None) -> None:
        """Keep a value, for `ttl` seconds if that is given."""
        try:
            copied = deepcopy(value)
        except TypeError as error:
            raise InvalidCall(f"state.set: the value cannot be copied: {error}") from None
        self._put(namespace, key, copied, ttl)

    @tool(effect="read")
    async def get(self, key: str, default: Any = None, namespace: str = "default") -> Any:
        """The value, or `default`."""
        held = self._space(namespace).get(key)
        return default if held is None else deepcopy(held[0])

    @tool(effect="read")
    async def has(self, key: str, namespace: str = "default") -> bool:
        """Whether the key has a value."""
        return key in self._space(namespace)

    @tool(effect="read")
    async def keys(self, namespace: str = "default") -> list[str]:
        """The namespace's keys."""
        return list(self._space(namespace))

    @tool(effect="read")
    async def get_all(self, namespace: str = "default") -> dict[str, Any]:
        """The namespace's values by key."""
        return {key: deepcopy(value) for key, (value, _) in self._space(namespace).items()}

    async def increment(
        self, key: str, amount: int | float = 1, namespace: str = "default", ttl: Seconds | None = None
    ) -> int | float:
        """Add to a number, which starts at 0, and give the sum. `ttl` counts from the first time."""
        space = self._space(namespace)
        if key not in space:
            self._put(namespace, key, amount, ttl)
            return amount
        value, expires = space[key]
        if isinstance(value, bool) or not isinstance(value, int | float):
            raise InvalidCall(f"state.increment: {key[:100]} holds a {type(value).__name__}, not a number")
        space[key] = (value + amount, expires)
        return value + amount

    @tool(effect="idempotent", destructive=True)
    async def delete(self, key: str, namespace: str = "default") -> None:
        """Remove the key, if it is there."""
        self._remove(namespace, key)

    @tool(effect="idempotent", destructive=True)
    async def clear(self, namespace: str = "default") -> None:
        """Remove all of the namespace's keys."""
        self._spaces.pop(namespace, None)

    def _put(self, namespace: str, key: str, value: Any, ttl: float | None) -> None:
        space = self._space(namespace)
        if len(space) >= MAX_KEYS and key not in space:
            raise InvalidCall(f"state: the namespace {namespace[:100]} has its limit of {MAX_KEYS:,} keys")
        expires = math.inf if ttl is None else time.monotonic() + ttl
        self._spaces.setdefault(namespace, space)[key] = (value, expires)
        if ttl is not None:
            heapq.heappush(self._expiries, (expires, namespace, key))
            if len(self._expiries) > self._prune_at:
                self._prune()

    def _prune(self) -> None:
        """A key that is set again and again leaves an entry behind each time."""
        self._expiries = sorted(entry for entry in self._expiries if self._is_current(*entry))
        self._prune_at = 2 * len(self._expiries) + _SPARE_EXPIRIES

    def _is_current(self, expires: float, namespace: str, key: str) -> bool:
        return self._spaces.get(namespace, {}).get(key, (None, None))[1] == expires

    def _space(self, namespace: str) -> dict[str, tuple[Any, float]]:
        """Whatever has expired goes first, so keys that nobody reads again do not pile up."""
        while self._expiries and self._expiries[0][0] <= time.monotonic():
            expires, space, key = heapq.heappop(self._expiries)
            if self._is_current(expires, space, key):
                self._remove(space, key)
        return self._spaces.get(namespace, {})

    def _remove(self, namespace: str, key: str) -> None:
        space = self._spaces.get(namespace, {})
        space.pop(key, None)
        if not space:
            self._spaces.pop(namespace, None)
