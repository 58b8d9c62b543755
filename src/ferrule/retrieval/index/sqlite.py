"""Candidates on SQLite: FTS5 for terms, and a matrix in memory for vectors."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

from ferrule.retrieval.contract import Vectors
from ferrule.retrieval.index import rounds
from ferrule.retrieval.index.facets import Filter
from ferrule.retrieval.index.rounds import tokens
from ferrule.retrieval.index.values import SpaceInfo
from ferrule.store.database import Database
from ferrule.store.writer import Transaction

if TYPE_CHECKING:
    from ferrule.retrieval.index.matrix import Matrix

MAX_MATRIX_BYTES = 512 << 20
MAX_MATRICES = 1000
_HOPED_FOR = 4
"""A broad filter is first tried on this many times the passages that are wanted."""


def match_of(space: int, terms: Sequence[str], every: bool) -> str:
    return (" AND " if every else " OR ").join(f'"{token}"' for token in tokens(space, terms))


class SqliteBackend:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._matrices: OrderedDict[tuple[int, int | None], Matrix] = OrderedDict()
        self._lock = threading.Lock()

    def add_terms(self, tx: Transaction, space: int, terms: Mapping[int, Sequence[str]]) -> None:
        rows = [(number, " ".join(tokens(space, each))) for number, each in terms.items()]
        tx.executemany("INSERT INTO passage_text (rowid, terms) VALUES (?, ?)", rows)

    def add_vectors(self, tx: Transaction, space: int, passages: Sequence[int], vectors: Vectors) -> None:
        rows = [(space, n, row.tobytes()) for n, row in zip(passages, vectors.astype("<f2"), strict=True)]
        tx.executemany("INSERT INTO passage_vectors (space, passage, vector) VALUES (?, ?, ?)", rows)

    def remove(self, tx: Transaction, space: int, terms: Mapping[int, Sequence[str]]) -> None:
        rows = [(number, " ".join(tokens(space, each))) for number, each in sorted(terms.items())]
        tx.executemany("INSERT INTO passage_text (passage_text, rowid, terms) VALUES ('delete', ?, ?)", rows)
        tx.executemany("DELETE FROM passage_vectors WHERE passage = ?", [(number,) for number in terms])

    def clear_vectors(self, tx: Transaction, space: int) -> None:
        tx.execute("DELETE FROM passage_vectors WHERE space = ?", (space,))

    def matching(self, space: SpaceInfo, holders: Mapping[str, int], where: Filter, count: int) -> list[int]:
        def best(terms: Sequence[str], every: bool, where: Filter, count: int) -> list[int]:
            match = match_of(space.number, terms, every)
            rows = self._database.read(
                "SELECT rowid FROM (SELECT rowid, bm25(passage_text) AS score FROM passage_text"
                f" WHERE passage_text MATCH :match AND {where.sql('passage_text.rowid')}"
                f" ORDER BY rowid DESC LIMIT {rounds.MAX_POSTINGS}) ORDER BY score, rowid DESC LIMIT :count",
                {**where.parameters, "space": space.number, "match": match, "count": count},
            )
            return [row[0] for row in rows]

        def ask(terms: Sequence[str], every: bool) -> list[int]:
            return self._filtered(partial(best, terms, every), space, where, count)

        return rounds.in_rounds(holders, count, ask)

    def nearest(self, space: SpaceInfo, vector: Vectors, where: Filter, count: int) -> list[int]:
        from ferrule.retrieval.index.matrix import Matrix

        with self._lock:
            key = space.number, space.width
            matrix = self._matrices.pop(key, None)
            if matrix is None:
                matrix = Matrix(self._database, space)
                held = sum(each.bytes for each in self._matrices.values()) + matrix.bytes
                while self._matrices and (held > MAX_MATRIX_BYTES or len(self._matrices) >= MAX_MATRICES):
                    held -= self._matrices.popitem(last=False)[1].bytes
            self._matrices[key] = matrix
        return self._filtered(partial(matrix.nearest, space, vector), space, where, count)

    def vectors(self, space: SpaceInfo, passages: Sequence[int]) -> dict[int, Vectors]:
        import numpy as np

        listed = ",".join(map(str, passages))
        rows = self._database.read(f"SELECT passage, vector FROM passage_vectors WHERE passage IN ({listed})")
        found = {number: blob for number, blob in rows if len(blob) == 2 * (space.width or 0)}
        vectors = np.frombuffer(b"".join(found.values()), "<f2").astype(np.float32)
        return dict(zip(found, vectors.reshape(len(found), space.width or 0), strict=True))

    def _filtered(
        self, best: Callable[[Filter, int], list[int]], space: SpaceInfo, where: Filter, count: int
    ) -> list[int]:
        """When much of a space passes, it is quicker to check the best few than to rank only what passes."""
        if where.is_broad:
            found = best(Filter(), wanted := _HOPED_FOR * count)
            rows = self._database.read(
                f"SELECT value FROM json_each(:found) found WHERE {where.sql('found.value')} LIMIT :count",
                {**where.parameters, "space": space.number, "found": str(found), "count": count},
            )
            if len(rows) == count or len(found) < min(wanted, rounds.MAX_POSTINGS):
                return [row[0] for row in rows]
        return best(where, count)
