"""`Database` on SQLite."""

from __future__ import annotations

import os
import sqlite3
import threading
import weakref
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeVar

from ferrule.core.errors import Unavailable
from ferrule.store import forks
from ferrule.store.database import INHERITED, Database, Row
from ferrule.store.schema import upgrade
from ferrule.store.signals import PolledSignals
from ferrule.store.writer import LOCK_TIMEOUT_S, JournalUnwritable, Transaction, Writer

T = TypeVar("T")


class _Connection(sqlite3.Connection):
    """Unlike its base, it can be weakly referenced."""

    in_use: threading.Lock


class SqliteDatabase(Database):
    dialect = "sqlite"

    def __init__(self, path: Path) -> None:
        self.path = path
        self._local = threading.local()
        self._readers: weakref.WeakSet[_Connection] = weakref.WeakSet()
        try:
            if not path.exists():
                os.close(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600))
            upgrade(path)
            self._writer = Writer(self._connect(timeout=0), path)
        except (sqlite3.Error, OSError) as error:
            raise Unavailable(f"cannot open the journal at {path}: {error}") from None
        self.signals = PolledSignals(self._count_signals)
        forks.watched.add(self)

    def read(self, sql: str, parameters: Mapping[str, Any] | None = None) -> list[Row]:
        """Committed rows. In WAL mode a reader waits for nobody, so this needs no await."""
        if self.inherited:
            raise Unavailable(INHERITED)
        connection = getattr(self._local, "connection", None)
        try:
            if connection is None:
                connection = self._local.connection = self._connect(timeout=LOCK_TIMEOUT_S)
                self._readers.add(connection)
            with connection.in_use:
                return connection.execute(sql, parameters or {}).fetchall()
        except sqlite3.Error as error:
            raise Unavailable(f"cannot read the journal at {self.path}: {error}") from None

    async def write(
        self, work: Callable[[Transaction], T], *, durable: bool = False, order: Hashable = None
    ) -> T:
        """All writes are in order here."""
        if self.inherited:
            raise JournalUnwritable(INHERITED)
        return await self._writer.write(work, durable)

    def signal(self, tx: Transaction) -> None:
        tx.execute("UPDATE signals SET count = count + 1")

    @contextmanager
    def stilled(self) -> Iterator[Callable[[], None]]:
        with self._writer.idle() as writing, ExitStack() as held:
            readers = list(self._readers)
            for reader in readers:
                held.enter_context(reader.in_use)

            def drop() -> None:
                self.inherited = True
                for connection in (*readers, writing):
                    connection.close()

            yield drop

    def close(self) -> None:
        if self.inherited:
            return
        self.signals.close()
        for connection in list(self._readers):
            connection.close()
        self._writer.close()

    def _count_signals(self) -> int:
        return int(self.read("SELECT count FROM signals")[0][0])

    def _connect(self, timeout: float) -> _Connection:
        connection = sqlite3.connect(
            self.path, timeout=timeout, isolation_level=None, check_same_thread=False, factory=_Connection
        )
        connection.row_factory, connection.in_use = sqlite3.Row, threading.Lock()
        return connection
