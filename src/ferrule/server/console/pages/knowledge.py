"""Knowledge: collections, uploads and their jobs, search, and the graph."""

from __future__ import annotations

import os
from typing import Any

from starlette.datastructures import UploadFile
from starlette.responses import Response

from ferrule.core.errors import FerruleError, InvalidCall
from ferrule.core.plain import digest
from ferrule.gate.inbox import Waiting
from ferrule.server.console.links import link
from ferrule.server.console.routes import Routes
from ferrule.server.console.visit import Visit
from ferrule.services._filing import chunks_of, type_by_name
from ferrule.services.files.streams import Streams
from ferrule.store.board import Board

routes = Routes()

PAGE = 100
RESULTS = 10
KEPT_S = 86_400
"""For the list of what was sent."""
_UNDER_WAY = ("pending", "running")


@routes.get("/knowledge")
async def collections(visit: Visit) -> Response:
    known = await visit.admin("knowledge.list")
    return visit.render("knowledge/list.html", collections=known, found=await _search(visit, None))


@routes.post("/knowledge/upload")
async def upload(visit: Visit) -> Response:
    """Each file is a call of `files.upload`, as at /v1/files. One that is refused stops no other."""
    sent = [each for each in visit.form.getlist("file") if isinstance(each, UploadFile) and each.filename]
    if not sent:
        raise InvalidCall("choose at least one file")
    collection, ids, skipped = visit.text("collection"), [], {}
    await visit.admin("knowledge.add_uploaded", file_ids=[], collection=collection)  # refuses a bad name
    access = visit.runtime.access(visit.principal).inner
    storing = await access.bound("files.upload")

    async def call(_: str, arguments: dict[str, Any], **hooks: Any) -> Any:
        return await access.call(storing, arguments, **hooks)

    streams = Streams(visit.runtime.gate, visit.principal.tenant, call)
    for each in sent:
        name = each.filename or ""
        try:
            file = await streams.upload(name, chunks_of(each.file), type_by_name(name), each.size or 0)
            ids.append(file["file_id"])
        except Waiting:
            skipped[name] = "it needs approval: decide it under Approvals, and then upload it again"
        except FerruleError as error:
            skipped[name] = str(error)
    started = await visit.admin("knowledge.add_uploaded", file_ids=ids, collection=collection, discard=True)
    return await _follow(visit, collection, started.jobs, skipped)


@routes.post("/knowledge/add")
async def add(visit: Visit) -> Response:
    collection = visit.text("collection")
    started = await visit.admin("knowledge.add", paths=[visit.text("path")], collection=collection)
    return await _follow(visit, collection, started.jobs, started.skipped)


@routes.get("/knowledge/{name}")
async def documents(visit: Visit, name: str) -> Response:
    """A collection exists only once its first job is done, and its page is needed before that."""
    sent = _board(visit).get(_key(visit, visit.text("sent"))) if visit.text("sent") else None
    jobs = await visit.admin("knowledge.jobs", ids=[*sent["jobs"]]) if sent else []
    about = await _about(visit, name)
    wanted = {"collection": name, "after": visit.text("after"), "limit": PAGE + 1}
    listed = await visit.admin("knowledge.documents", **wanted) if about or not sent else []
    left = sum(job["status"] in _UNDER_WAY for job in jobs)
    facts = {"name": name, "about": about, "sent": sent, "jobs": jobs, "left": left, "most": PAGE}
    return visit.render("knowledge/documents.html", live=left > 0, documents=listed, **facts)


@routes.get("/knowledge/{name}/search")
async def search(visit: Visit, name: str) -> Response:
    found = await _search(visit, name)
    return visit.render("knowledge/search.html", name=name, about=await _about(visit, name), found=found)


@routes.get("/knowledge/{name}/graph")
async def graph(visit: Visit, name: str) -> Response:
    state = await visit.admin("knowledge.graph", collection=name)
    facts = {"name": name, "about": await _about(visit, name), "graph": state}
    return visit.render("knowledge/graph.html", live=state.graph_status in _UNDER_WAY, **facts)


@routes.post("/knowledge/{name}/graph")
async def build_graph(visit: Visit, name: str) -> Response:
    await visit.admin("knowledge.build_graph", collection=name)
    return visit.redirect(link("/knowledge", name, "graph"))


@routes.post("/knowledge/{name}/ask")
async def ask(visit: Visit, name: str) -> Response:
    asked = {"question": visit.text("question"), "mode": visit.text("mode") or "local"}
    answer = await visit.admin("knowledge.ask", collection=name, **asked)
    return visit.render("knowledge/answer.html", answer=answer)


@routes.post("/knowledge/{name}/remove")
async def remove(visit: Visit, name: str) -> Response:
    gone, *_ = await visit.admin("knowledge.remove", collection=name, documents=[visit.text("document")])
    return visit.redirect(link("/knowledge", name), f"Removed {gone.source or gone.title or gone.id}.")


@routes.post("/knowledge/{name}/drop")
async def drop(visit: Visit, name: str) -> Response:
    await visit.admin("knowledge.drop", collection=name)
    return visit.redirect("/knowledge", f"Removed the collection {name}.")


async def _about(visit: Visit, name: str) -> Any:
    return next((each for each in await visit.admin("knowledge.list") if each.name == name), None)


async def _search(visit: Visit, collection: str | None) -> Any:
    if not (query := visit.text("q")):
        return None
    return await visit.admin("knowledge.search", query=query, collection=collection, limit=RESULTS)


async def _follow(visit: Visit, collection: str, jobs: dict[str, str], skipped: dict[str, str]) -> Response:
    """The list is in the database, so that any serving process can draw it, and a reload keeps it."""
    id = os.urandom(8).hex()
    await _board(visit).post({_key(visit, id): {"jobs": jobs, "skipped": skipped}}, KEPT_S)
    return visit.redirect(link("/knowledge", collection, sent=id))


def _board(visit: Visit) -> Board:
    return Board(visit.runtime.journal.db, visit.runtime.journal.vault)


def _key(visit: Visit, id: str) -> str:
    return f"console.sent.{digest(f'{visit.principal.tenant} {id}')}"
