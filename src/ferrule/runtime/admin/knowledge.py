"""A tenant's collections of documents."""

from __future__ import annotations

import asyncio
import builtins
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Annotated, Any

from pydantic import Field

from ferrule.catalog.marks import tool
from ferrule.core.errors import NotFound
from ferrule.core.plain import digest
from ferrule.gate.ambient import CALLER, current_call
from ferrule.gate.gate import Gate
from ferrule.services.knowledge import folders, searching
from ferrule.services.knowledge.base import jobs_of
from ferrule.services.knowledge.collection import DEFAULT, Collection, Document, names
from ferrule.services.knowledge.graph import builds
from ferrule.services.knowledge.graph.answers import Mode, answer
from ferrule.services.knowledge.graph.operations import Cited, Question
from ferrule.services.knowledge.graph.results import GraphAnswer, GraphStatus
from ferrule.services.knowledge.ingesting import Job, Submission, status_of, submit
from ferrule.services.knowledge.searching import Limit, Results

Few = Annotated[Sequence[Annotated[str, Field(pattern=r"^[^\x00]+$")]], Field(max_length=folders.MAX_FILES)]

_SUBMITTED_AT_ONCE = 50
_DISCARDED_AFTER_S = 86_400
"""A job may have to wait for a restart."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Submitted:
    jobs: dict[str, str]
    """Each one's source, by its id."""
    skipped: dict[str, str] = field(default_factory=dict)
    """Why, by path."""
    pruned: list[str] = field(default_factory=list)


@dataclass(frozen=True, slots=True, kw_only=True)
class CollectionInfo:
    name: str
    documents: int
    chunks: int
    embedded: int
    """How many of the chunks have a vector."""
    embedder: str | None


class Knowledge:
    def __init__(self, gate: Gate) -> None:
        self._gate = gate

    @tool(effect="idempotent")
    async def add(
        self,
        paths: Few,
        collection: str = DEFAULT,
        metadata: dict[str, Any] | None = None,
        prune: bool = False,
    ) -> Submitted:
        """Start a job for each document among these files and folders of the host.

        Args:
            prune: First remove the documents of files that are no longer in those folders.
        """
        chosen = self._collection(collection)
        found = await asyncio.to_thread(folders.gather, paths, self._gate.root)
        pruned = await self._prune(chosen, found) if prune else []
        each = partial(Submission, collection=collection, metadata=metadata or {})
        named = folders.source_of
        jobs = await self._submit(
            [
                each(path=path.as_uri(), source=named(path), cited_as=named(path.relative_to(base)))
                for path, base in found.files.items()
            ]
        )
        return Submitted(jobs=jobs, skipped=found.skipped, pruned=pruned)

    @tool(effect="idempotent")
    async def add_uploaded(
        self,
        file_ids: Few,
        collection: str = DEFAULT,
        metadata: dict[str, Any] | None = None,
        discard: bool = False,
    ) -> Submitted:
        """Start a job for each of the tenant's stored files. It replaces the document of its name.

        Args:
            discard: Delete the files a day from now. Their documents stay.
        """
        store = self._gate.journal.files(CALLER.get().tenant)
        each = partial(Submission, collection=self._collection(collection).name, metadata=metadata or {})
        files = [store.get(id) for id in file_ids]
        for file in files if discard else ():
            await store.expire(file.id, _DISCARDED_AFTER_S)
        return Submitted(jobs=await self._submit([each(file_id=file.id, source=file.name) for file in files]))

    @tool(effect="read")
    async def jobs(self, ids: Few) -> builtins.list[Job]:
        """How each of these jobs stands."""
        return [await status_of(self._gate, CALLER.get().tenant, id) for id in ids]

    @tool(effect="idempotent")
    async def resume(self) -> builtins.list[str]:
        """Carry on the jobs that were left by a process which ended. Gives their ids."""
        return await jobs_of(self._gate).adopt_orphans(CALLER.get().tenant)

    @tool(effect="read")
    async def search(
        self,
        query: str,
        limit: Limit = 5,
        collection: str | None = None,
        filters: dict[str, Any] | None = None,
    ) -> Results:
        """Search one collection, or all."""
        return await searching.search(self._gate, CALLER.get().tenant, collection, query, limit, filters)

    @tool(effect="read")
    async def list(self) -> builtins.list[CollectionInfo]:
        """The tenant's collections."""
        return [_info(self._collection(name)) for name in names(self._gate.journal.db, CALLER.get().tenant)]

    @tool(effect="read")
    async def documents(
        self, collection: str, after: str = "", limit: Annotated[int, Field(ge=1, le=1000)] = 1000
    ) -> builtins.list[Document]:
        """A collection's documents by id, from the one that follows `after`."""
        return self._collection(collection).require().documents(after, limit)

    @tool(effect="idempotent", destructive=True)
    async def remove(
        self, documents: Few, collection: str = DEFAULT, folder: str = "/"
    ) -> builtins.list[Document]:
        """Remove documents. Each is named by its id, its source, or the path of its file or a folder above.

        Args:
            folder: What a path is relative to.
        """
        chosen = self._collection(collection).require()
        named: dict[str, Document] = {}
        for name in documents:
            path = os.path.normpath(os.path.join(folder, name))
            one = chosen.find("id", name) or chosen.find("source", name) or chosen.find("source", path)
            found = [one] if one else [*chosen.under(f"{path}/")]
            if not found:
                raise NotFound(f"{collection} has no document {name[:300]}, so nothing was removed")
            named |= {each.id: each for each in found}
        await self._remove(chosen, [*named])
        return [*named.values()]

    @tool(effect="idempotent", destructive=True)
    async def drop(self, collection: str) -> CollectionInfo:
        """Remove a collection and all that is in it."""
        chosen = self._collection(collection).require()
        info = _info(chosen)
        await chosen.write_apart(chosen.drop, durable=True)
        return info

    @tool(effect="idempotent")
    async def reembed(self, collection: str) -> CollectionInfo:
        """Give every chunk a vector from the embedder that is configured now. Called again, it carries on."""
        chosen = self._collection(collection).require()
        await chosen.index.reembed(chosen.space)
        return _info(chosen)

    @tool(effect="idempotent")
    async def build_graph(self, collection: str = DEFAULT) -> GraphStatus:
        """Start to build a collection's graph, or join the build that is under way."""
        return await builds.start(self._collection(collection).require(), CALLER.get())

    @tool(effect="read")
    async def graph(self, collection: str = DEFAULT) -> GraphStatus:
        """How a collection's graph stands."""
        return await builds.status(self._collection(collection).require(), CALLER.get())

    @tool(effect="read")
    async def ask(
        self, question: Question, collection: str = DEFAULT, mode: Mode = "local", limit: Cited = 8
    ) -> GraphAnswer:
        """Answer a question from the entities that it names, or with `global` from the communities."""
        return await answer(self._collection(collection).require(), CALLER.get(), question, mode, limit)

    def _collection(self, name: str) -> Collection:
        return Collection(self._gate, CALLER.get().tenant, name)

    async def _submit(self, submissions: Sequence[Submission]) -> dict[str, str]:
        key = current_call().idempotency_key
        jobs = [(digest(f"{key} {each.file_id or each.path}")[:20], each) for each in submissions]
        for start in range(0, len(jobs), _SUBMITTED_AT_ONCE):
            some = jobs[start : start + _SUBMITTED_AT_ONCE]
            await asyncio.gather(*(submit(self._gate, CALLER.get(), id, each) for id, each in some))
        return {id: each.source or "" for id, each in jobs}

    async def _prune(self, collection: Collection, found: folders.Gathered) -> builtins.list[str]:
        """What was skipped may well be there, as under a folder that cannot be read."""
        there = {*map(folders.source_of, found.files), *found.skipped}
        unseen = tuple(f"{path}/" for path in found.skipped)
        gone = {
            each.id: source
            for folder in found.folders
            for each in collection.under(f"{folders.source_of(folder)}/")
            if (source := each.source or "") not in there
            and not (source.startswith(unseen) or os.path.lexists(source))
        }
        await self._remove(collection, [*gone])
        return [*gone.values()]

    async def _remove(self, collection: Collection, ids: Sequence[str]) -> None:
        for id in ids:
            await collection.write_apart(partial(collection.remove, id=id))
        if ids:
            await collection.changed(CALLER.get())


def _info(collection: Collection) -> CollectionInfo:
    about = collection.index.about(collection.space)
    return CollectionInfo(
        name=collection.name,
        documents=collection.count(),
        chunks=about.passages if about else 0,
        embedded=about.embedded if about else 0,
        embedder=about.embedder if about and about.embedded else None,
    )
