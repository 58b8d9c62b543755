"""A result that goes to another process counts as delivered only once its front has sent it.

Until then its run names the sender. While that process lives, an equal call with no key is a second one.
If it dies first, the caller has had no answer, and its repeat joins the run.
"""

from __future__ import annotations

from contextlib import suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING

from ferrule.core.errors import Unavailable
from ferrule.journal import runs

if TYPE_CHECKING:
    from ferrule.journal.journal import Journal
    from ferrule.store.writer import Transaction


class Delivery:
    """One reply of a front, and the runs whose results it holds."""

    __slots__ = ("_journal", "_sent", "keys")

    def __init__(self, journal: Journal) -> None:
        self._journal, self._sent = journal, False
        self.keys: list[int] = []

    async def holds(self, key: int) -> None:
        """Once the run's row has the columns of `handed_over`."""
        self.keys.append(key)
        if self._sent:  # its caller will have the result some other way, as from an MCP task
            await self.sent()

    async def sent(self) -> None:
        keys, self.keys, self._sent = self.keys, [], True

        def note(tx: Transaction) -> None:
            for key in keys:
                runs.update(tx, key, joinable=None, sender=None)

        if keys:
            with suppress(Unavailable):  # the reply has gone, and nobody is left to tell
                await self._journal.db.write(note)


DELIVERY: ContextVar[Delivery | None] = ContextVar("ferrule.delivery", default=None)


def handed_over(journal: Journal, delivery: Delivery | None) -> dict[str, str | None]:
    """The columns of a run whose result is given to its caller, or to the front that will send it."""
    return {"sender": journal.owners.me} if delivery else {"joinable": None, "sender": None}
