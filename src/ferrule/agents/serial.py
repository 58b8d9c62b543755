"""Generation calls on one agent are made one at a time, unless waiting would never end."""

from __future__ import annotations

import threading
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from dataclasses import dataclass

from ferrule.gate.seats import turn_at


@dataclass(eq=False)
class _Claim:
    claimant: object
    thing: object
    enclosing: Collection[object]
    """The calls that cannot finish before the claimant does."""
    granted: bool = False


_lock = threading.Lock()
_claims: set[_Claim] = set()


@asynccontextmanager
async def one_at_a_time(
    thing: object, claimant: object, enclosing: Collection[object]
) -> AsyncIterator[bool]:
    """Waits for a turn at `thing`. Gives False at once if whoever has it is waiting for the claimant."""
    claim = _Claim(claimant, thing, enclosing)
    with _lock:
        if not (circular := bool(enclosing) and _is_circular(claim)):
            _claims.add(claim)
    if circular:
        yield False
        return
    try:
        async with turn_at(thing):
            claim.granted = True
            yield True
    finally:
        with _lock:
            _claims.discard(claim)


def _is_circular(claim: _Claim) -> bool:
    holders = {id(each.thing): each.claimant for each in _claims if each.granted}
    waiting = {each for each in _claims if not each.granted}
    blocked = [claim]
    for each in blocked:
        holder = holders.get(id(each.thing))
        if holder in claim.enclosing:
            return True
        inside = {other for other in waiting if holder in other.enclosing}
        waiting -= inside
        blocked += inside
    return False
