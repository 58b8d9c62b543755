"""One build: link the passages that are new, group them, and summarise the groups that have changed.

Its progress is in the tables and not in the journal, so any later build carries on from where it stopped.
"""

from __future__ import annotations

import asyncio
import json
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from ferrule.core.errors import Conflict
from ferrule.core.plain import digest
from ferrule.retrieval.index.values import SpaceInfo
from ferrule.retrieval.threads import off_loop
from ferrule.services.knowledge.collection import Collection
from ferrule.services.knowledge.graph import communities, extraction, tables
from ferrule.services.knowledge.graph.asking import ask
from ferrule.services.knowledge.graph.tables import Reading, read_in
from ferrule.store.database import Row
from ferrule.store.writer import Transaction

if TYPE_CHECKING:
    from ferrule.models.contract import LLMClient

T = TypeVar("T")

PAGE = 100
REGROUP_SHARE = 0.2
"""Until this share of the passages has changed, new ones join the communities that there are."""
MAX_SUMMARY_CHARS = 2000

_SUMMARISE = (
    "These passages are the most central of one group in a collection. In at most 150 words, in their "
    "language, say what the group is about, who and what matters in it, and its main facts. Add nothing "
    "that they do not say."
)
_PASSAGES = "SELECT number, title, text FROM passages WHERE number IN"
_USING = "SELECT 1 FROM graph_passages g WHERE g.space = :space AND g.digest = graph_extractions.digest"


class Build:
    def __init__(
        self, collection: Collection, space: SpaceInfo, run: str, client: LLMClient | None, concurrency: int
    ) -> None:
        self._db, self._space, self._client, self._concurrency = collection.db, space, client, concurrency
        self._here = {"space": space.number, "run": run}

    async def link(self) -> None:
        unread = "g.digest IS NULL" if self._client else "g.passage IS NULL"
        passages = await self._numbers(
            "SELECT number FROM passages p LEFT JOIN graph_passages g ON g.passage = p.number"
            f" WHERE p.space = :space AND {unread}"
        )
        done = 0
        await self._set(f"status = 'running', error = NULL, done = 0, total = {len(passages)}")
        for page in _pages(passages, PAGE):
            rows = read_in(self._db, _PASSAGES, page)
            extracted = await self._extract(self._client, rows) if self._client else {}
            readings = await off_loop(partial(_readings, rows, extracted))
            link = partial(tables.link, space=self._space.number, readings=readings)
            await self._set(f"done = {(done := done + len(page))}", link)

    async def group(self, graph: Row) -> None:
        if graph["changes"] > REGROUP_SHARE * graph["clustered"]:
            found = await off_loop(partial(communities.cluster, self._db, self._space))
            await self._set(f"changes = 0, clustered = {self._space.passages}", partial(self._regroup, found))
        grouping = await off_loop(partial(communities.read_grouping, self._db, self._space))
        loose = await self._numbers(
            "SELECT passage FROM graph_passages WHERE space = :space AND community IS NULL"
        )
        update = "UPDATE graph_passages SET community = :community, centrality = :centrality"
        for page in _pages(loose, 10 * PAGE):
            assigned = await off_loop(partial(communities.assign, self._db, grouping, page))
            await self._set("done = done", partial(_each, f"{update} WHERE passage = :passage", assigned))
        surveyed = await off_loop(self._survey)
        await self._set(f"communities = {len(surveyed)}", partial(self._replace_communities, surveyed))

    async def summarise(self) -> None:
        if self._client:
            select = "SELECT * FROM graph_communities WHERE space = :space AND summary IS NULL"
            bare = self._db.read(select, self._here)
            await self._set(f"total = done + {len(bare)}")
            await self._few_at_once(partial(self._summarise, self._client), bare)

    async def finish(self, edits: int) -> bool:
        """False if a document has changed since the graph had seen `edits`."""
        ours = "FROM graph_extractions WHERE space = :space AND"
        count = (
            "SELECT (SELECT count(*) FROM graph_entities WHERE space = :space),"
            f" (SELECT count(*) {ours} extraction IS NULL AND EXISTS ({_USING}))"
        )
        [(entities, unusable)] = await off_loop(partial(self._db.read, count, self._here))

        def complete(tx: Transaction) -> bool:
            if not tx.execute(
                "UPDATE graphs SET status = 'completed', built = 1, entities = :entities,"
                " unusable = :unusable WHERE space = :space AND run = :run AND edits = :edits",
                {**self._here, "edits": edits, "entities": entities, "unusable": unusable},
            ).rowcount:
                return False
            tx.execute(f"DELETE {ours} NOT EXISTS ({_USING})", self._here)
            return True

        return await self._db.announce(complete)

    async def _extract(self, client: LLMClient, passages: Sequence[Row]) -> dict[str, str | None]:
        """By digest. Each reply is on disk before the next is asked for, even one that is of no use."""
        wanted = {extraction.digest_of(row): row for row in passages}
        select = "SELECT digest, extraction FROM graph_extractions WHERE space = :space AND digest IN"
        known = {row[0]: row[1] for row in read_in(self._db, select, wanted, space=self._space.number)}

        async def buy(digest: str) -> None:
            if not read_in(self._db, _PASSAGES, [wanted[digest]["number"]]):
                return  # it was removed while it waited, so nobody is to see it
            reply = await ask(client, extraction.TASK, extraction.shown(wanted[digest]), extraction.SCHEMA)
            known[digest] = extraction.extraction_in(reply.text)
            row = {**self._here, "digest": digest, "extraction": known[digest]}
            insert = (
                "INSERT INTO graph_extractions VALUES (:space, :digest, :extraction) ON CONFLICT DO NOTHING"
            )
            await self._paid(reply.tokens, partial(_each, insert, [row]))

        await self._few_at_once(buy, [each for each in wanted if each not in known])
        return known

    async def _summarise(self, client: LLMClient, community: Row) -> None:
        sources = json.loads(community["sources"])
        passages = read_in(self._db, _PASSAGES, sources)
        if len(passages) < len(sources):
            return
        reply = await ask(client, _SUMMARISE, [extraction.shown(row) for row in passages])

        def store(tx: Transaction) -> None:
            if len(tables.existing(tx, sources)) == len(sources):  # one may have been removed meanwhile
                tx.execute(
                    "UPDATE graph_communities SET summary = :summary"
                    " WHERE space = :space AND digest = :digest",
                    {**self._here, "digest": community["digest"], "summary": reply.text[:MAX_SUMMARY_CHARS]},
                )

        await self._paid(reply.tokens, store)

    def _regroup(self, found: dict[str, int], tx: Transaction) -> None:
        tx.execute(
            "UPDATE graph_entities SET community = 0 WHERE space = :space AND community > 0", self._here
        )
        tx.execute(
            "UPDATE graph_passages SET community = NULL WHERE space = :space AND community IS NOT NULL",
            self._here,
        )
        tx.executemany(
            "UPDATE graph_entities SET community = :community WHERE space = :space AND entity = :entity",
            [{**self._here, "entity": entity, "community": community} for entity, community in found.items()],
        )

    def _survey(self) -> list[dict[str, Any]]:
        return [
            {
                **self._here,
                "community": community,
                "size": size,
                "sources": json.dumps(sources),
                "digest": digest(
                    " ".join(sorted(map(extraction.digest_of, read_in(self._db, _PASSAGES, sources))))
                ),
            }
            for community, (size, sources) in communities.survey(self._db, self._space).items()
        ]

    def _replace_communities(self, surveyed: list[dict[str, Any]], tx: Transaction) -> None:
        """A summary goes with the texts that it was made from, whatever number their community has now."""
        delete = "DELETE FROM graph_communities WHERE space = :space RETURNING digest, summary"
        summaries = {row[0]: row[1] for row in tx.execute(delete, self._here).fetchall()}
        tx.executemany(
            "INSERT INTO graph_communities VALUES (:space, :community, :size, :sources, :digest, :summary)",
            [{**each, "summary": summaries.get(each["digest"])} for each in surveyed],
        )

    async def _few_at_once(self, work: Callable[[T], Awaitable[None]], items: Sequence[T]) -> None:
        """After a failure nothing more is begun, but what is under way is paid for, and so is finished."""
        left, failures = iter(items), list[Exception]()

        async def worker() -> None:
            try:
                for item in left:
                    if not failures:
                        await work(item)
            except Exception as error:
                failures.append(error)

        await asyncio.gather(*(worker() for _ in range(min(self._concurrency, len(items)))))
        if failures:
            raise failures[0]

    async def _numbers(self, select: str) -> list[int]:
        return sorted(row[0] for row in await off_loop(partial(self._db.read, select, self._here)))

    async def _paid(self, tokens: int, work: Callable[[Transaction], object]) -> None:
        await self._set(f"tokens = tokens + {tokens:d}, done = done + 1", work, durable=True)

    async def _set(
        self, columns: str, work: Callable[[Transaction], object] = lambda tx: None, durable: bool = False
    ) -> None:
        """Every write is this build's only while the graph is."""

        def fenced(tx: Transaction) -> None:
            update = f"UPDATE graphs SET {columns} WHERE space = :space AND run = :run"
            if not tx.execute(update, self._here).rowcount:
                raise Conflict("the collection was removed, or another build has taken its graph over")
            work(tx)

        await self._db.write(fenced, durable=durable)


def _readings(passages: Sequence[Row], extracted: Mapping[str, str | None]) -> dict[int, Reading]:
    return {row["number"]: extraction.reading_of(row, extracted) for row in passages}


def _each(sql: str, rows: Sequence[dict[str, Any]], tx: Transaction) -> None:
    tx.executemany(sql, rows)


def _pages(numbers: list[int], size: int) -> Iterator[list[int]]:
    return (numbers[start : start + size] for start in range(0, len(numbers), size))
