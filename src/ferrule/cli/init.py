"""`init`: a starter project, which is the shop example."""

from __future__ import annotations

import os
import shlex
from pathlib import Path
from typing import Annotated

import typer

from ferrule.cli import invocation, output
from ferrule.core.errors import ConfigError, Conflict

app = typer.Typer()

FILES = ("ferrule.toml", "support.py", "orders.py", "stand_in.py", "main.py", ".gitignore")


@app.command()
def init(folder: Annotated[str, typer.Argument(metavar="[DIR]")] = ".") -> None:
    """Write a starter project. No file is ever overwritten."""
    root = Path(folder).expanduser().resolve()
    wanted = {name: (_starter() / name).read_bytes() for name in FILES}
    try:
        missing = [name for name in FILES if not os.path.lexists(root / name)]
        # A repository's own .gitignore is no reason to refuse.
        others = [
            n for n in FILES if n not in missing and n != ".gitignore" and not _has(root / n, wanted[n])
        ]
        if others:
            raise Conflict(
                f"{root} already has {', '.join(others)}, so nothing was written; choose another folder"
            )
        root.mkdir(parents=True, exist_ok=True)
        for name in missing:
            with (root / name).open("xb") as file:
                file.write(wanted[name])
    except OSError as error:
        problem = "it is not a folder" if isinstance(error, FileExistsError) else error.strerror
        raise ConfigError(f"cannot write a project in {root}: {problem}") from None
    ticket = '{"request": "Order A-1003 arrived broken."}'
    output.result(
        {"project": root, "files": missing},
        [
            f"Wrote {', '.join(missing)} in {root}. Try:"
            if missing
            else f"{root} has the starter already. Try:",
            *([f"  cd {shlex.quote(str(root))}"] if str(root) != invocation.shell_folder() else []),
            "  " + invocation.command_line("call", "support.order", "--args", '{"order_id": "A-1001"}'),
            "  " + invocation.command_line("run", "support.py:Support.handle", "--args", ticket),
        ],
    )


def _has(path: Path, content: bytes) -> bool:
    return path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content


def _starter() -> Path:
    """A wheel carries a copy of the example, made when it is built. A checkout has the example itself."""
    here = Path(__file__).resolve().parent
    return packed if (packed := here / "starter").is_dir() else here.parents[2] / "examples" / "shop"
