"""The index as its users see it.

A change is made inside the caller's transaction, so their own tables and the index never disagree.
"""

from __future__ import annotations

import time
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from ferrule.core.errors import InvalidCall, Unavailable
from ferrule.retrieval.contract import Vectors
from ferrule.retrieval.index.backend import Backend
from ferrule.retrieval.index.batch import Batch, Revision, check_name, entries_of
from ferrule.retrieval.index.facets import Filter
from ferrule.retrieval.index.rows import LIVE, listed, passage_in, read_space, space_in
from ferrule.retrieval.index.searching import Searching
from ferrule.retrieval.index.values import Found, Passage, Space, SpaceInfo
from ferrule.retrieval.index.writing import Writing
from ferrule.retrieval.models import Models
from ferrule.retrieval.threads import off_loop
from ferrule.retrieval.words import storable
from ferrule.store.database import Database
from ferrule.store.writer import Transaction

MAX_QUERY_CHARS = 4000
MAX_HITS = 1000
MAX_SPACES = 100
_EMBEDDED_AT_ONCE = 256
_EXPIRED = "expires_at <= :now"


class Index:
    def __init__(self, database: Database, models: Models, backend: Backend) -> None:
        self._database, self._models, self._backend = database, models, backend

    async def prepare(self, space: Space, passages: Iterable[Passage]) -> Batch:
        """Check and embed passages for `add`. If they cannot be embedded, the batch's `note` says why."""
        check_name("a space's name", space.name)
        return await off_loop(partial(self._prepare, space, list(passages)))

    async def compare(self, space: Space, group: str, passages: Sequence[Passage]) -> Revision:
        """Which of a group's new passages it has already. Those are for `retain`, the rest for `prepare`."""
        return await off_loop(partial(self._compare, space, group, passages))

    def retain(self, tx: Transaction, space: Space, group: str, revision: Revision) -> None:
        """Remove all of a group but what is kept. The caller sees to it that it has not changed meanwhile."""
        if writing := Writing.begin(tx, self._backend, space):
            writing.retain(group, revision.kept)

    def add(self, tx: Transaction, batch: Batch, *more: Batch) -> None:
        """A passage replaces the one with its id. Those of the space that have expired are deleted.

        Several batches are of one space, and have no id in common.
        """
        writing = Writing.create(tx, self._backend, batch.space)
        writing.remove(_EXPIRED, {"now": time.time()})
        writing.remove_ids(entry.passage.id for each in (batch, *more) for entry in each.entries)
        writing.insert([batch, *more])

    def remove(
        self, tx: Transaction, space: Space, *, ids: Sequence[str] = (), group: str | None = None
    ) -> int:
        """The passages with these ids, and those of this group. Returns how many there were."""
        if (writing := Writing.begin(tx, self._backend, space)) is None:
            return 0
        grouped = 0 if group is None else writing.remove("family = :family", {"family": storable(group)})
        return grouped + writing.remove_ids(map(storable, ids))

    def drop(self, tx: Transaction, space: Space) -> int:
        writing = Writing.begin(tx, self._backend, space)
        return writing.drop() if writing else 0

    async def search(
        self,
        spaces: Space | Sequence[Space],
        query: str,
        limit: int = 10,
        *,
        where: Mapping[str, Any] | None = None,
        feedback: bool = True,
        among: Sequence[str] | None = None,
    ) -> Found:
        """The best passages of one or more spaces, among those whose metadata passes `where`.

        Args:
            feedback: Also favour passages like the best ones. It suits a question about a topic, and
                not the look-up of one fact.
            among: The ids of the only candidates, for a caller that has found its own.
        """
        chosen = [spaces] if isinstance(spaces, Space) else list(dict.fromkeys(spaces))
        if not 1 <= limit <= MAX_HITS:
            raise InvalidCall(f"a search gives from 1 to {MAX_HITS:,} results, not {limit}")
        if len(chosen) > MAX_SPACES:
            raise InvalidCall(f"a search may cover {MAX_SPACES} spaces, not {len(chosen):,}")
        passing, query = Filter.of(where, time.time()), query[:MAX_QUERY_CHARS].strip()

        def search() -> Found:
            found = [about for space in chosen if query and (about := self.about(space))]
            return Searching(self._database, self._models, self._backend, found).run(
                query, limit, passing, feedback, among
            )

        return await off_loop(search)

    def about(self, space: Space) -> SpaceInfo | None:
        check_name("a space's name", space.name)
        return read_space(self._database, space)

    def spaces(self, tenant: str) -> list[SpaceInfo]:
        select = "SELECT * FROM passage_spaces WHERE tenant = :tenant ORDER BY name"
        return [space_in(row) for row in self._database.read(select, {"tenant": tenant})]

    def get(self, space: Space, ids: Iterable[str]) -> dict[str, Passage]:
        """Those that exist, by id."""
        return {
            passage.id: passage
            for marks, named in listed(map(storable, ids))
            for passage in self._read(space, f"id IN ({marks})", named)
        }

    def page(self, space: Space, *, after: str = "", limit: int = 1000) -> list[Passage]:
        """In the order of their ids, from the one that follows `after`."""
        return self._read(space, "id > :after ORDER BY id LIMIT :limit", {"after": after, "limit": limit})

    async def reembed(self, space: Space) -> int:
        """Give every passage a vector from today's embedder, and return how many needed one.

        If it is cut off, calling it again carries on. Raises `Unavailable` if there is no embedder.
        """
        width = (await off_loop(partial(self._models.embed, ["."]))).shape[1]
        name = self._models.embedder.name if self._models.embedder else ""

        def begin(tx: Transaction) -> int | None:
            writing = Writing.begin(tx, self._backend, space)
            if (
                writing
                and writing.space.embedded
                and (writing.space.embedder, writing.space.width) != (name, width)
            ):
                writing.clear_vectors()
            return writing.space.number if writing else None

        def store(numbers: list[int], vectors: Vectors, tx: Transaction) -> int:
            writing = Writing.begin(tx, self._backend, space)
            return writing.embed(numbers, vectors, name) if writing else 0

        number, last, done = await self._database.write(begin), 0, 0
        while rows := self._database.read(
            "SELECT * FROM passages WHERE space = :space AND embedded = 0 AND number > :last"
            f" ORDER BY number LIMIT {_EMBEDDED_AT_ONCE}",
            {"space": number, "last": last},
        ):
            vectors = await off_loop(partial(self._models.embed, [passage_in(row).searched for row in rows]))
            done += await self._database.write(partial(store, [row["number"] for row in rows], vectors))
            last = rows[-1]["number"]
        return done

    def _compare(self, space: Space, group: str, passages: Sequence[Passage]) -> Revision:
        """A stored passage that lacks a vector is not kept, if it could have one now."""
        stored: dict[tuple[str, str], list[int]] = {}
        if about := self.about(space):
            for number, title, text in self._database.read(
                "SELECT number, title, text FROM passages WHERE space = :space AND family = :family"
                " AND embedded >= :embedded AND expires_at IS NULL ORDER BY id DESC",
                {"space": about.number, "family": group, "embedded": int(self._models.embedder is not None)},
            ):
                stored.setdefault((title, text), []).append(number)
        revision = Revision({}, [])
        for passage in passages:
            if passage.expires_at is None and (numbers := stored.get((passage.title, passage.text))):
                [revision.kept[numbers.pop()]] = entries_of([passage])
            else:
                revision.fresh.append(passage)
        return revision

    def _prepare(self, space: Space, passages: list[Passage]) -> Batch:
        entries, embedder, about = entries_of(passages), self._models.embedder, self.about(space)
        if embedder and about and about.embedded and about.embedder != embedder.name:
            return Batch(
                space, entries, note=f"{space.name} was built with another embedder, {about.embedder}"
            )
        try:
            vectors = self._models.embed([each.passage.searched for each in entries]) if entries else None
        except Unavailable as error:
            return Batch(space, entries, note=str(error))
        return Batch(space, entries, embedder.name if embedder else None, vectors)

    def _read(self, space: Space, condition: str, parameters: Mapping[str, Any]) -> list[Passage]:
        if (about := self.about(space)) is None:
            return []
        rows = self._database.read(
            f"SELECT * FROM passages WHERE space = :space AND {LIVE} AND {condition}",
            {**parameters, "space": about.number, "now": time.time()},
        )
        return [passage_in(row) for row in rows]
