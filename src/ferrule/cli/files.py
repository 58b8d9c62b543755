"""`files`: the tenant's stored files, to and from this machine's."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, BinaryIO

import typer

from ferrule.cli import output
from ferrule.cli.invocation import open_runtime
from ferrule.core.errors import InvalidCall

if TYPE_CHECKING:
    from ferrule.runtime.runtime import Runtime
    from ferrule.services.files.streams import Streams

app = typer.Typer()
files = typer.Typer(help="Store files of any size, and get them back.")
app.add_typer(files, name="files")

Id = Annotated[str, typer.Argument(metavar="ID")]
Local = Annotated[Path, typer.Argument(metavar="PATH")]


@files.command()
async def upload(
    path: Local,
    name: Annotated[str | None, typer.Option(metavar="FILENAME", help="With none, the file's own.")] = None,
    kind: Annotated[str | None, typer.Option("--type", metavar="TYPE", help="Such as text/csv.")] = None,
) -> None:
    """Store a file."""
    from ferrule.services._filing import chunks_of, type_by_name

    with _opened(path, "rb") as source:
        async with open_runtime() as runtime:
            size, kind = os.fstat(source.fileno()).st_size, kind or type_by_name(name or path.name)
            file = await _streams(runtime).upload(name or path.name, chunks_of(source), kind, size)
    output.result(file, [f"Stored {file['filename']} ({file['size']:,} bytes) as {file['file_id']}"])


@files.command()
async def download(id: Id, path: Local) -> None:
    """Write a stored file to a new file."""
    async with open_runtime() as runtime:
        streams = _streams(runtime)
        file = await streams.open(id)
        with _opened(path, "xb") as target:
            try:
                async for chunk in streams.read(file):
                    target.write(chunk)
            except BaseException:
                path.unlink()
                raise
    output.result(file, [f"Wrote {path} ({file['size']:,} bytes)"])


@files.command("list")
async def list_(prefix: Annotated[str, typer.Argument(metavar="[PREFIX]")] = "") -> None:
    """List the stored files, or those whose names start with PREFIX."""
    found, after = [], ""
    async with open_runtime() as runtime:
        while after is not None:
            page = await runtime.call("files.list", {"prefix": prefix, "after": after})
            found += [{"id": each["file_id"], **each} for each in page["files"]]
            after = page["next"]
    rows = ((each["id"], each["filename"], f"{each['size']:,}", each["content_type"]) for each in found)
    output.result(
        found, output.table(("ID", "NAME", "BYTES", "TYPE"), rows) if found else ["There are none."]
    )


@files.command()
async def delete(id: Id) -> None:
    """Remove a stored file for good."""
    async with open_runtime() as runtime:
        result = await runtime.call("files.delete", {"file_id": id})
    output.result(result, ["Deleted." if result["deleted"] else "There was no such file."])


def _streams(runtime: Runtime) -> Streams:
    from ferrule.services.files.streams import Streams

    return Streams(runtime.gate, runtime.tenant, runtime.call)


def _opened(path: Path, mode: str) -> BinaryIO:
    try:
        return path.open(mode)  # type: ignore[return-value]
    except OSError as error:
        raise InvalidCall(f"cannot {'read' if mode == 'rb' else 'write'} {path}: {error.strerror}") from None
