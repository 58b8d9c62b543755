"""A result that goes to another process counts as delivered only once its front has sent it.

Until then its run names the sender. While that process lives, an equal call with no key is a second one.
If it dies first, or cannot send the reply, the caller has had no answer, and its repeat joins the run.
"""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable
from contextlib import suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING

from ferrule.core.errors import Unavailable
from ferrule.journal import runs

if TYPE_CHECKING:
    from ferrule.journal.journal import Journal
    from ferrule.journal.records import RunRecord
    from ferrule.store.writer import Transaction

_SENT: dict[str, str | None] = {"joinable": None, "sender": None}
_UNSENT: dict[str, str | None] = {"sender": None}


class Delivery:
    """One reply of a front, and the runs whose results it holds."""

    __slots__ = ("_journal", "keys", "sent")

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self.keys: list[int] = []
        self.sent: bool | None = None
        """None until it has ended."""

    async def hold(self, run: RunRecord, writing: Awaitable[None]) -> None:
        """`writing` gives the run's row the columns of `handed_over`."""
        try:
            await writing
        except asyncio.CancelledError:  # a write is not taken back
            await self._note([run.key], _UNSENT)
            raise
        self.keys.append(run.key)
        if self.sent is not None:
            await self.end(sent=self.sent)

    def pass_to(self, other: Delivery) -> None:
        """The results that it holds go in that reply instead."""
        other.keys += self.keys
        self.keys = []

    async def end(self, *, sent: bool) -> None:
        keys, self.keys, self.sent = self.keys, [], sent
        if keys:
            await self._note(keys, _SENT if sent else _UNSENT)

    async def _note(self, keys: list[int], columns: dict[str, str | None]) -> None:
        def note(tx: Transaction) -> None:
            for key in keys:
                runs.update(tx, key, **columns)

        with suppress(Unavailable):  # nobody is left to tell
            await self._journal.db.write(note)


DELIVERY: ContextVar[Delivery | None] = ContextVar("ferrule.delivery", default=None)


def awaited_delivery() -> Delivery | None:
    """A task that outlives its request still has the variable, but its calls are not for that reply."""
    delivery = DELIVERY.get()
    return delivery if delivery and delivery.sent is None else None


def handed_over(journal: Journal, delivery: Delivery | None) -> dict[str, str | None]:
    """The columns of a run whose result is given to its caller, or to the front that will send it."""
    return {"sender": journal.owners.me} if delivery else _SENT
