"""The job that makes a document of content: fetch, read, chunk, embed, and store in one transaction."""

from __future__ import annotations

import hashlib
import json
import os
import stat
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote_to_bytes

from typing_extensions import TypedDict

from ferrule.core.principal import Principal
from ferrule.gate.ambient import current_call
from ferrule.journal import runs
from ferrule.journal.records import RunRecord
from ferrule.retrieval.index.batch import entries_of
from ferrule.retrieval.index.values import Passage
from ferrule.retrieval.threads import off_loop
from ferrule.retrieval.words import storable
from ferrule.services.knowledge import formats, progress
from ferrule.services.knowledge.base import jobs_of
from ferrule.services.knowledge.chunks import Block, chunks_of
from ferrule.services.knowledge.collection import PLACE, Collection, Document, Prepared, Verdict
from ferrule.services.knowledge.formats import Format
from ferrule.services.knowledge.formats.parsed import Parsed, Unreadable
from ferrule.services.knowledge.jobs import Status, job
from ferrule.store.writer import Transaction

if TYPE_CHECKING:
    from ferrule.gate.gate import Gate

MAX_CHUNKS = 20_000
MAX_TITLE_CHARS = 300
MAX_SOURCE_BYTES = 2000
"""A source is indexed, and PostgreSQL refuses an index row of over 2,704 bytes."""
_EMBEDDED_AT_ONCE = 64


@dataclass(frozen=True, slots=True, kw_only=True)
class Submission:
    """One of `content`, `file_id` and `path` is set. Only an admin operation sets `path`."""

    collection: str
    content: str | bytes | None = None
    file_id: str | None = None
    path: str | None = None
    """As a `file:` URI, since a file's name need not be text."""
    source: str | None = None
    cited_as: str | None = None
    """What results and filters have in place of a `source` that is a path of the host."""
    title: str | None = None
    format: Format | None = None
    metadata: dict[str, Any] = field(default_factory=dict)


class Job(TypedDict):
    job_id: str
    status: Status
    progress: float
    error: str | None
    duplicate_of: str | None
    document_id: str | None
    outcome: str | None
    chunks: int | None
    note: str | None


async def submit(gate: Gate, caller: Principal, id: str, submission: Submission) -> None:
    """What can be refused without reading the document is refused here, and makes no job."""
    Collection(gate, caller.tenant, submission.collection)
    entries_of([Passage(id, "", metadata=_searchable(submission.metadata, submission.source, id, "{}"))])
    await jobs_of(gate).start(ingest, {"submission": submission}, id, caller, queued=True)


async def status_of(gate: Gate, tenant: str, id: str) -> Job:
    state = await jobs_of(gate).state(tenant, id)
    done = state.result if isinstance(state.result, dict) else {}
    return {
        "job_id": id,
        "status": state.status,
        "progress": state.progress,
        "error": state.error,
        "duplicate_of": done.get("duplicate_of"),
        "document_id": done.get("document_id"),
        "outcome": done.get("outcome"),
        "chunks": done.get("chunks"),
        "note": done.get("note"),
    }


@job
async def ingest(submission: Submission) -> dict[str, Any]:
    """Add a document to a collection."""
    run = current_call().run
    work = partial(_ingest, run.gate, run.record, submission)
    done = await jobs_of(run.gate).in_turn(run.principal.tenant, run.record.id, work)
    await Collection(run.gate, run.principal.tenant, submission.collection).changed(run.principal)
    return done


async def _ingest(gate: Gate, run: RunRecord, given: Submission) -> dict[str, Any]:
    tenant, id = run.tenant, run.id
    if len((given.source or "").encode(errors="replace")) > MAX_SOURCE_BYTES:
        raise Unreadable(f"its source is longer than the limit of {MAX_SOURCE_BYTES:,} bytes of UTF-8")
    collection = Collection(gate, tenant, given.collection)
    content, claimed = await _content(gate, tenant, given)
    format, parsed = await formats.read(content, given.format or claimed)
    brief = sum(len(block.text) for block in parsed.blocks) <= formats.BRIEF
    chunks, sha256 = _chunked(parsed) if brief else await off_loop(partial(_chunked, parsed))
    named = given.metadata.get("title")
    title = given.title or (named if isinstance(named, str) else "") or parsed.title
    offered = Document(
        id=id,
        source=given.source,
        title=storable(title[:MAX_TITLE_CHARS]),
        format=format,
        sha256=sha256,
        metadata=json.loads(json.dumps(given.metadata)),
        chunks=len(chunks),
        job=id,
        submitted_at=run.created_at,
    )

    def store(prepared: Prepared, tx: Transaction) -> Verdict | None:
        runs.fence(tx, run)  # a job that was cancelled stores nothing
        return collection.store(tx, offered, prepared)

    verdict = None
    async with progress.shown(collection.db, tenant, id) as tell:
        while verdict is None:
            prepared = await _prepared(collection, collection.judge(offered), chunks, given.cited_as, tell)
            small = len(chunks) <= _EMBEDDED_AT_ONCE and not prepared.forecast.outdated
            write = collection.db.write if small else collection.write_apart
            verdict = await write(partial(store, prepared))
    unembedded = next((f"it is found by words alone: {e.note}" for e in prepared.batches if e.note), "")
    return {
        "document_id": verdict.document.id,
        "duplicate_of": verdict.document.id if verdict.outcome in ("duplicate", "unchanged") else None,
        "outcome": verdict.outcome,
        "chunks": verdict.document.chunks,
        "note": "; ".join(filter(None, (parsed.note, unembedded))) or None,
    }


async def _prepared(
    collection: Collection, forecast: Verdict, chunks: list[Block], cited_as: str | None, tell: progress.Tell
) -> Prepared:
    """A few at a time, so that a long document shows its progress and can be stopped."""
    if not forecast.is_new:
        return Prepared(forecast)
    document, revision, batches = forecast.document, None, []
    passages = [_passage(document, number, chunk, cited_as) for number, chunk in enumerate(chunks)]
    if forecast.outdated:
        revision = await collection.index.compare(collection.space, document.id, passages)
        passages = revision.fresh
    for start in range(0, len(passages), _EMBEDDED_AT_ONCE):
        await tell(start / len(passages))
        batches.append(
            await collection.index.prepare(collection.space, passages[start : start + _EMBEDDED_AT_ONCE])
        )
    return Prepared(forecast, batches, revision)


async def _content(gate: Gate, tenant: str, given: Submission) -> tuple[str | bytes, Format | None]:
    limit, claimed = (
        gate.runtime.services.settings("knowledge").max_size,
        formats.format_by_name(given.source),
    )
    if given.path is not None:
        path = Path(os.fsdecode(unquote_to_bytes(given.path.removeprefix("file://"))))
        return await off_loop(partial(_read_file, path, limit)), claimed
    if given.file_id is None:
        _check_size(len(given.content or ""), limit)
        return given.content or "", claimed
    store = gate.journal.files(tenant)
    file = store.get(given.file_id)
    _check_size(file.size, limit)
    typed = formats.format_by_name(file.name) or formats.MEDIA_TYPES.get(file.content_type.split(";")[0])
    return b"".join([chunk async for chunk in store.read(file)]), claimed or typed


def _read_file(path: Path, limit: int) -> bytes:
    try:
        if not stat.S_ISREG((found := path.stat()).st_mode):
            raise Unreadable("it is not a regular file")
        _check_size(found.st_size, limit)
        return path.read_bytes()
    except OSError as error:
        raise Unreadable(f"it cannot be read: {error.strerror}") from None


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise Unreadable(
            f"it is too large: {size:,} bytes, where max_size under [services.knowledge] allows {limit:,}"
        )


def _chunked(parsed: Parsed) -> tuple[list[Block], str]:
    chunks, digest = list(islice(chunks_of(parsed.blocks), MAX_CHUNKS + 1)), hashlib.sha256()
    if not chunks:
        raise Unreadable("it is empty: there is no text in it")
    if len(chunks) > MAX_CHUNKS:
        raise Unreadable(
            f"it is too large: it makes over {MAX_CHUNKS:,} chunks, which is the limit; split it"
        )
    for chunk in chunks:
        digest.update(json.dumps([chunk.heading, chunk.text, chunk.page, chunk.lines, chunk.rows]).encode())
    return chunks, digest.hexdigest()


def _passage(document: Document, number: int, chunk: Block, cited_as: str | None) -> Passage:
    place = {name: value for name in ("heading", "page", "lines", "rows") if (value := getattr(chunk, name))}
    if cited_as:
        place["source"] = cited_as
    above = dict.fromkeys(filter(None, [document.title, *(chunk.heading or "").split(" > ")]))
    return Passage(
        f"{document.id}:{number:05}",
        chunk.text,
        title=" > ".join(above),
        group=document.id,
        metadata=_searchable(document.metadata, cited_as or document.source, document.id, json.dumps(place)),
    )


def _searchable(metadata: Mapping[str, Any], source: str | None, id: str, place: str) -> dict[str, Any]:
    return {**({"source": source} if source else {}), "document_id": id, **metadata, PLACE: place}
