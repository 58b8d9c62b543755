"""`knowledge`: collections of documents."""

from __future__ import annotations

import os
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ferrule.cli import exits, output
from ferrule.cli.arguments import read_object
from ferrule.cli.invocation import administer, open_runtime
from ferrule.core.errors import InvalidCall

if TYPE_CHECKING:
    from ferrule.runtime.runtime import Runtime

app = typer.Typer()
knowledge = typer.Typer(help="Add documents to collections, and search them.")
app.add_typer(knowledge, name="knowledge")

_EXAMPLE = '{"year": 2024}'
_COLLECTION = typer.Option("--collection", "-c", metavar="NAME", help="The collection.")
Into = Annotated[str, _COLLECTION]
Among = Annotated[str | None, _COLLECTION]


@knowledge.command()
async def add(
    paths: Annotated[list[str], typer.Argument(metavar="PATH...", help="Files and folders.")],
    collection: Into = "default",
    metadata: Annotated[str, typer.Option(metavar="JSON", help="For each document.")] = "{}",
    prune: Annotated[bool, typer.Option("--prune", help="Remove what has gone from the folders.")] = False,
) -> int:
    """Add text, Markdown, HTML, PDF, DOCX and CSV files. One that was added before is brought up to date."""
    from ferrule.cli.knowledge_jobs import follow, report, shown

    given: dict[str, Any] = {
        "collection": collection,
        "metadata": read_object(metadata, "--metadata", _EXAMPLE),
    }
    async with _working() as runtime:
        await _resume(runtime)
        made = await runtime.admin(
            "knowledge.add", paths=[*map(os.path.abspath, paths)], prune=prune, **given
        )
        for path, why in list(made.skipped.items())[:10]:
            output.note(f"skipped: {shown(path)}: {why}")
        if not (made.jobs or made.pruned or prune):
            raise InvalidCall(f"there is no document of a known format in {', '.join(paths)}")
        jobs = {each["source"]: each for each in await follow(runtime, made.jobs, "Adding")}
        copies = [source for source, job in jobs.items() if job["outcome"] == "duplicate"]
        if copies and len(jobs) > 1:  # what one was a copy of may have changed after it was compared
            again = await runtime.admin("knowledge.add", paths=[*filter(os.path.exists, copies)], **given)
            jobs |= {each["source"]: each for each in await follow(runtime, again.jobs, "Comparing")}
    ended = list(jobs.values())
    output.result(ended, report(ended, {"removed": len(made.pruned), "skipped": len(made.skipped)}))
    return _status(ended)


@knowledge.command()
async def search(
    query: Annotated[list[str], typer.Argument(metavar="QUERY")],
    collection: Among = None,
    limit: Annotated[int, typer.Option("--limit", "-n", metavar="N", help="At most this many.")] = 5,
    filters: Annotated[str, typer.Option("--filter", metavar="JSON", help=f"Such as {_EXAMPLE}.")] = "{}",
) -> None:
    """Search one collection, or all."""
    chosen = {"collection": collection, "limit": limit, "filters": read_object(filters, "--filter", _EXAMPLE)}
    found = await administer("knowledge.search", query=" ".join(query), **chosen)
    if found["mode"] == "lexical" or found["note"]:
        how = "By words alone" if found["mode"] == "lexical" else "Partly by words alone"
        output.note(f"{how}: {found['note']}")
    output.result(found, _results(found["results"]) if found["results"] else ["Nothing was found."])


@knowledge.command("list")
async def list_(name: Annotated[str | None, typer.Argument(metavar="[COLLECTION]")] = None) -> None:
    """List the collections, or the documents of one."""
    from ferrule.cli.knowledge_jobs import shown

    rows: list[tuple[str, ...]]
    if name is None:
        found = await administer("knowledge.list")
        headings = ("NAME", "DOCUMENTS", "CHUNKS", "EMBEDDER")
        rows = [(each.name, f"{each.documents:,}", f"{each.chunks:,}", _embedder(each)) for each in found]
    else:
        found, headings = [], ("ID", "FORMAT", "CHUNKS", "SOURCE")
        async with open_runtime() as runtime:
            after = ""
            while page := await runtime.admin("knowledge.documents", collection=name, after=after):
                found, after = found + page, page[-1].id
        found.sort(key=lambda each: each.source or each.title)
        rows = [
            (each.id, each.format, f"{each.chunks:,}", shown(each.source or each.title)) for each in found
        ]
    output.result(found, output.table(headings, rows) if found else ["There are none."])


@knowledge.command()
async def remove(
    documents: Annotated[list[str] | None, typer.Argument(metavar="[ID|PATH]...")] = None,
    collection: Among = None,
    everything: Annotated[bool, typer.Option("--all", help="Remove the whole collection.")] = False,
) -> None:
    """Remove documents, those of a folder, or a whole collection."""
    if everything == bool(documents) or (everything and collection is None):
        raise InvalidCall("name the documents to remove, or give --collection NAME --all")
    if everything:
        dropped = await administer("knowledge.drop", collection=collection)
        return output.result(dropped, [f"Removed {dropped.name} and its {dropped.documents:,} document(s)."])
    named = {"documents": documents, "collection": collection or "default", "folder": os.getcwd()}
    removed = await administer("knowledge.remove", **named)
    output.result(removed, [f"Removed {len(removed):,} document(s)."])


@knowledge.command()
async def graph(
    collection: Into = "default",
    status: Annotated[bool, typer.Option("--status", help="Only say how it stands.")] = False,
) -> int:
    """Build a collection's graph, for `ask`. From then on it follows the documents."""
    from ferrule.cli.knowledge_graph import built, described

    async with _working() as runtime:
        state = await runtime.admin(
            f"knowledge.{'graph' if status else 'build_graph'}", collection=collection
        )
        state = state if status else await built(runtime, state)
        output.result(state, described(state))
    return exits.FAILED if state.graph_status == "failed" else exits.DONE


@knowledge.command()
async def ask(
    question: Annotated[list[str], typer.Argument(metavar="QUESTION")],
    collection: Into = "default",
    whole: Annotated[bool, typer.Option("--global", help="It is about the collection as a whole.")] = False,
    limit: Annotated[int, typer.Option("--limit", "-n", metavar="N", help="How many to cite.")] = 8,
) -> None:
    """Answer a question from a collection's graph, with citations."""
    from ferrule.cli.knowledge_graph import answered

    chosen = {"collection": collection, "mode": "global" if whole else "local", "limit": limit}
    found = await administer("knowledge.ask", question=" ".join(question), **chosen)
    if found.metadata["note"]:
        output.note(f"note: {found.metadata['note']}")
    output.result(found, answered(found))


@knowledge.command()
async def reembed(collection: Annotated[str, typer.Argument(metavar="COLLECTION")]) -> None:
    """Move a collection to the embedder that is configured now, or fill in its missing vectors."""
    import asyncio

    from ferrule.cli.knowledge_jobs import POLL_S, bar

    async with open_runtime() as runtime:

        async def look() -> Any:
            return next((e for e in await runtime.admin("knowledge.list") if e.name == collection), None)

        before = await look()
        work = runtime.background.attend(runtime.admin("knowledge.reembed", collection=collection))
        with bar("Embedding", before.chunks if before else 0) as tell:
            while not (await asyncio.wait([work], timeout=5 * POLL_S))[0]:
                tell(now.embedded if (now := await look()) else 0)
        after = work.result()
    output.result(after, [f"{after.name} has {after.embedded:,} chunks embedded by {_embedder(after)}."])


@knowledge.command()
async def resume() -> int:
    """Finish the jobs that were left by a process which ended."""
    from ferrule.cli.knowledge_jobs import report

    async with _working() as runtime:
        ended = await _resume(runtime)
    output.result(ended, report(ended, {}))
    return _status(ended)


@asynccontextmanager
async def _working() -> AsyncIterator[Runtime]:
    """After Ctrl-C, nobody wants to wait for the jobs."""
    from ferrule.core.loop import on_loop
    from ferrule.services.knowledge.base import jobs_of

    async with open_runtime() as runtime:
        try:
            yield runtime
        except BaseException:
            await on_loop(lambda: jobs_of(runtime.gate).close(0))
            raise


async def _resume(runtime: Runtime) -> list[dict[str, Any]]:
    from ferrule.cli.knowledge_jobs import follow

    ids = await runtime.admin("knowledge.resume")
    return await follow(runtime, {id: f"job {id}" for id in ids}, "Finishing earlier jobs") if ids else []


def _status(jobs: list[dict[str, Any]]) -> int:
    return exits.DONE if all(job["status"] == "completed" for job in jobs) else exits.FAILED


def _embedder(info: Any) -> str:
    bare = info.chunks - info.embedded
    return f"{info.embedder}{f' ({bare:,} chunks lack it)' * bool(bare)}" if info.embedder else "none"


def _results(results: list[dict[str, Any]]) -> Iterator[output.Line]:
    from ferrule.cli.knowledge_jobs import shown

    for number, result in enumerate(results, 1):
        about = f"  {result['collection']}, {result['score']:.2f}"
        yield [(f"{number}. {shown(result['citation'])}", "bold"), (about, "dim")]
        yield from (f"   {line}" for line in result["text"].split("\n") if line.strip())
        yield ""
