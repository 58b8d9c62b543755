"""The operations of `knowledge` on documents."""

from __future__ import annotations

import base64
from typing import Annotated, Any

from pydantic import Field
from typing_extensions import TypedDict

from ferrule.catalog.marks import tool
from ferrule.core.errors import InvalidCall
from ferrule.core.plain import digest
from ferrule.gate.ambient import current_call
from ferrule.services._filing import Encoding
from ferrule.services.knowledge import searching
from ferrule.services.knowledge.collection import DEFAULT, names
from ferrule.services.knowledge.formats import Format
from ferrule.services.knowledge.graph.operations import GraphOperations
from ferrule.services.knowledge.ingesting import Job, Submission, status_of, submit
from ferrule.services.knowledge.searching import Limit, Results

MAX_INLINE = 8 * 1024 * 1024
"""A call's arguments are held in memory and kept in the journal."""

Id = Annotated[str, Field(max_length=200, pattern=r"^[ -~]*$")]
Label = Annotated[str, Field(min_length=1, max_length=1000, pattern=r"^[^\x00]*$")]


class Listed(TypedDict):
    name: str
    documents: int


class Collections(TypedDict):
    collections: list[Listed]


class Removed(TypedDict):
    removed: bool


class Knowledge(GraphOperations):
    """Search collections of documents, and add to them. Each result says where it stands, to be cited."""

    @tool(effect="read")
    async def search(
        self,
        query: str,
        limit: Limit = 5,
        collection: str | None = None,
        filters: dict[str, Any] | None = None,
    ) -> Results:
        """Find the passages that best answer a question. Quote a result's `citation` when you rely on it.

        Args:
            collection: With none, all are searched.
            filters: On metadata, `source` or `document_id`: `{"team": "hr", "year": {"$gte": 2024}}`.
        """
        return await searching.search(self._gate, self._caller.tenant, collection, query, limit, filters)

    @tool(effect="idempotent")
    async def ingest(
        self,
        content: str | bytes | None = None,
        metadata: dict[str, Any] | None = None,
        collection: str | None = None,
        source: Label | None = None,
        title: Label | None = None,
        file_id: Id | None = None,
        format: Format | None = None,
        encoding: Encoding = "text",
    ) -> Job:
        """Start a job that adds a document. It can be found once `get_job_status` says `completed`.

        Args:
            content: The document itself, never a path.
            collection: It is made if need be. With none, `default`.
            source: A name such as `leave.md`. A document replaces the one that has the same source.
            file_id: An uploaded file, in place of `content`. With no `source`, its name is that.
            format: With none, it is told from the source's ending or from the content.
            encoding: `base64` if `content` is text that encodes bytes.
        """
        caller, id = self._caller, digest(current_call().idempotency_key)[:20]
        if (content is None) == (file_id is None):
            raise InvalidCall("knowledge.ingest needs either content or file_id")
        if file_id is not None:
            file = self._gate.journal.files(caller.tenant).get(file_id)
            source = source or file.name
        submission = Submission(
            collection=DEFAULT if collection is None else collection,
            content=None if content is None else _inline(content, encoding),
            file_id=file_id,
            source=source,
            title=title,
            format=format,
            metadata=metadata or {},
        )
        await submit(self._gate, caller, id, submission)
        return await status_of(self._gate, caller.tenant, id)

    @tool(effect="read")
    async def get_job_status(self, job_id: Id) -> Job:
        """How a job stands. It is under way while `pending` or `running`; `error` says why one failed."""
        return await status_of(self._gate, self._caller.tenant, job_id)

    @tool(effect="read")
    async def list_collections(self) -> Collections:
        """The collections that can be searched."""
        found = map(self._collection, names(self._database, self._caller.tenant))
        return {"collections": [{"name": each.name, "documents": each.count()} for each in found]}

    @tool(effect="idempotent", destructive=True)
    async def remove(self, document_id: Id, collection: str = DEFAULT) -> Removed:
        """Remove a document for good. `removed` is false if the collection had none with that id."""
        chosen = self._collection(collection).require()
        removed = await chosen.write_apart(lambda tx: chosen.remove(tx, document_id))
        await chosen.changed(self._caller)
        return {"removed": removed}


def _inline(content: str | bytes, encoding: Encoding) -> str | bytes:
    if len(content) > MAX_INLINE:
        raise InvalidCall(f"one call carries {MAX_INLINE:,} bytes of content; upload a file and give file_id")
    if encoding == "text" or isinstance(content, bytes):
        return content
    try:
        return base64.b64decode("".join(content.split()), validate=True)
    except ValueError:
        raise InvalidCall("knowledge.ingest: content is not valid base64") from None
