"""One search: gather candidates from each space, rank them together, and perhaps rerank the best."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from ferrule.core.errors import Unavailable
from ferrule.retrieval.contract import Vectors
from ferrule.retrieval.index.backend import Backend
from ferrule.retrieval.index.facets import Filter
from ferrule.retrieval.index.ranking import Candidate, rank
from ferrule.retrieval.index.rows import listed, passage_in, read_holders
from ferrule.retrieval.index.values import Found, Hit, SpaceInfo
from ferrule.retrieval.models import RERANKED, Models
from ferrule.retrieval.scores import rarity
from ferrule.retrieval.threads import meanwhile
from ferrule.retrieval.words import terms
from ferrule.store.database import Database, Row

CANDIDATES = 100
"""From each space, by terms and again by vector."""
NARROW = 10_000
"""Fewer passages than this are quicker to list than to look for."""


class _Gathered(NamedTuple):
    space: SpaceInfo
    row: Row
    vector: Vectors | None


class Searching:
    def __init__(
        self, database: Database, models: Models, backend: Backend, spaces: Sequence[SpaceInfo]
    ) -> None:
        self._database, self._models, self._backend, self._spaces = database, models, backend, spaces
        self._total = sum(space.passages for space in spaces) or 1

    def run(
        self, query: str, limit: int, where: Filter, feedback: bool, among: Sequence[str] | None = None
    ) -> Found:
        words, count = list(dict.fromkeys(terms(query))), max(limit, CANDIDATES)
        embed = partial(self._embed, query)
        embedding = meanwhile(embed) if self._models.embedder else embed
        begun = [
            self._by_words(space, words, where, count)
            if among is None
            else (self._numbers(space, among), None)
            for space in self._spaces
        ]
        vector, note = embedding()
        found: list[_Gathered] = []
        hybrid = vector is not None and not self._spaces
        for space, (numbers, further) in zip(self._spaces, begun, strict=True):
            vectors: dict[int, Vectors] = {}
            note = note or ("" if vector is None else self._problem(space, vector))
            if vector is not None and self._fits(space, vector):
                if further:
                    numbers = list({*numbers, *self._backend.nearest(space, vector, further, count)})
                hybrid, vectors = True, self._backend.vectors(space, numbers)
            found += [
                _Gathered(space, row, vectors.get(row["number"])) for row in self._rows(space, numbers, where)
            ]
        hits = self._ranked(
            found, words, vector, feedback, max(limit, RERANKED) if self._models.reranker else limit
        )
        return Found(
            hits=self._reranked(query, hits)[:limit], mode="hybrid" if hybrid else "lexical", note=note
        )

    def _ranked(
        self, found: list[_Gathered], words: Sequence[str], vector: Vectors | None, feedback: bool, limit: int
    ) -> list[Hit]:
        found.sort(key=lambda each: -each.row["number"])  # of equals, the newest comes first
        average = sum(space.length for space in self._spaces) / self._total or 1
        held = [(each.row["terms"].split(), each.vector) for each in found]
        candidates = [Candidate(text, len(text) / average, each) for text, each in held]
        return [
            Hit(
                space=found[each.place].space.space,
                passage=passage_in(found[each.place].row),
                score=each.score,
            )
            for each in rank(candidates, words, vector, self._rarities, feedback)[:limit]
        ]

    def _embed(self, query: str) -> tuple[Vectors | None, str]:
        try:
            return self._models.embed([query])[0], ""
        except Unavailable as error:
            return None, str(error)

    def _fits(self, space: SpaceInfo, vector: Vectors) -> bool:
        embedder = self._models.embedder
        return embedder is not None and (space.embedder, space.width) == (embedder.name, len(vector))

    def _problem(self, space: SpaceInfo, vector: Vectors) -> str:
        if space.embedded and not self._fits(space, vector):
            return f"{space.space.name} was built with another embedder, {space.embedder}"
        bare = space.passages - space.embedded
        return (
            f"{bare:,} of the {space.passages:,} passages in {space.space.name} have no vector"
            if bare
            else ""
        )

    def _by_words(
        self, space: SpaceInfo, words: Sequence[str], where: Filter, count: int
    ) -> tuple[list[int], Filter | None]:
        """Candidates, and the filter for more by vector. If it leaves only a few, they are all there are."""
        parameters = {**where.parameters, "space": space.number}
        for condition in where.required:
            passing = where.passing(condition)
            [(left,)] = self._database.read(
                f"SELECT count(*) FROM ({passing} LIMIT {NARROW}) few", parameters
            )
            if left <= 2 * count:
                return list({row[0] for row in self._database.read(passing, parameters)}), None
            if left < NARROW:
                where = replace(where, narrow=where.narrow | {condition})
        return self._backend.matching(space, read_holders(self._database, space, words), where, count), where

    def _numbers(self, space: SpaceInfo, ids: Sequence[str]) -> list[int]:
        select = "SELECT number FROM passages WHERE space = :space AND id IN"
        return [
            row[0]
            for marks, named in listed(ids)
            for row in self._database.read(f"{select} ({marks})", {**named, "space": space.number})
        ]

    def _rows(self, space: SpaceInfo, numbers: Sequence[int], where: Filter) -> list[Row]:
        """The table has the last word, on a passage that was removed or has changed meanwhile."""
        select = f"SELECT * FROM passages WHERE {where.sql('passages.number')} AND number IN"
        parameters = {**where.parameters, "space": space.number}
        return [
            row
            for marks, named in listed(numbers)
            for row in self._database.read(f"{select} ({marks})", parameters | named)
        ]

    def _rarities(self, words: Sequence[str]) -> dict[str, float]:
        holders: Counter[str] = Counter()
        for space in self._spaces:
            holders.update(read_holders(self._database, space, words))
        return {term: rarity(count, self._total) for term, count in holders.items()}

    def _reranked(self, query: str, hits: list[Hit]) -> list[Hit]:
        scores = self._models.rerank(query, [hit.passage.searched for hit in hits[:RERANKED]])
        if scores is None:
            return hits
        judged = [replace(hit, score=score) for hit, score in zip(hits, scores, strict=False)]
        unread = [replace(hit, score=hit.score * min(scores)) for hit in hits[RERANKED:]]
        return sorted(judged + unread, key=lambda hit: -hit.score)
