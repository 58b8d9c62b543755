"""`backup`, `restore`, `migrate` and `key rotate`: commands on a whole home."""

from __future__ import annotations

import os
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from ferrule.cli import output
from ferrule.cli.invocation import refuse_tenant
from ferrule.core.errors import InvalidCall, NotFound
from ferrule.core.extras import require
from ferrule.store.home import find_home

app = typer.Typer()
key = typer.Typer(help="Change the key that protects stored secrets.")
app.add_typer(key, name="key")

_ASKING = "Each effect that they go on to make first waits as an unknown outcome: see `ferrule approvals`."


@app.command()
async def backup(path: Annotated[Path, typer.Argument(metavar="FILE|DIR")]) -> None:
    """Write the journal, key, files and skills to one file. The home may be in use."""
    from ferrule.runtime.upkeep.backup import back_up

    made = await back_up(_whole_home(), path.expanduser().absolute())
    lines = [
        f"Wrote {made.path}: {_some(made.runs, 'run')}, {_some(made.files, 'file')}, {made.size:,} bytes."
    ]
    lines += [f"Left out {name}, whose content is missing or damaged." for name in made.missing]
    if made.has_key:
        lines.append("It opens your stored secrets, so keep it as you would keep those.")
    else:
        lines.append("Restoring it takes today's FERRULE_SECRET_KEY, which is not in it.")
    output.result(made, lines)


@app.command()
async def restore(
    path: Annotated[Path | None, typer.Argument(metavar="FILE")] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Set aside what the home holds now.")] = False,
    nothing_ran_since: Annotated[
        bool, typer.Option("--nothing-ran-since", help="Let unfinished runs go on without asking.")
    ] = False,
    hold_only: Annotated[
        bool,
        typer.Option("--hold-only", help="Hold the runs of a database that was restored by other means."),
    ] = False,
) -> None:
    """Put a backup into the home. Its unfinished runs ask before each effect."""
    from ferrule.runtime.upkeep import restore as restoring

    if hold_only == (path is not None) or (hold_only and (replace or nothing_ran_since)):
        raise InvalidCall("give the backup's file, or else --hold-only by itself")
    if path is None:
        held = await restoring.hold_only(_whole_home())
        return output.result({"held": held}, [f"Held {_some(held, 'unfinished run')}. {_ASKING}"])
    done = await restoring.restore(
        _whole_home(), path.expanduser(), replace=replace, hold=not nothing_ran_since
    )
    lines = [
        f"Restored {done.home} to {done.taken_at.astimezone():%Y-%m-%d %H:%M:%S}.",
        "Runs and idempotency keys from after that are forgotten: sent again, they run again.",
    ]
    if done.held:
        lines.append(f"Held {_some(done.held, 'unfinished run')}. {_ASKING}")
    if done.replaced:
        lines.append(f"What the home held is in {done.replaced}. Restart any process that has the home open.")
    return output.result(done, lines)


@app.command()
async def migrate(
    to: Annotated[str, typer.Option(metavar="URL", help="An empty PostgreSQL database.")],
) -> None:
    """Move the home to PostgreSQL. Its files go to FERRULE_FILES_URL, if that is set."""
    require("cluster", "`ferrule migrate`")
    from ferrule.runtime.upkeep import migrate as moving

    moved = await moving.migrate(_whole_home(), to.strip(), output.note)
    what = f"{_some(sum(moved.rows.values()), 'row')} in {_some(len(moved.rows), 'table')}"
    lines = [f"The home is in {moved.target}" + (f": {what}, all compared." if moved.rows else ".")]
    if moved.files and moved.files_url:
        lines.append(f"{moved.files_url} has its {_some(moved.files, 'file')}.")
    elif moved.files:
        lines.append(f"With no FERRULE_FILES_URL, only this machine has its {_some(moved.files, 'file')}.")
    lines.append(
        "Set FERRULE_DATABASE_URL to that database, with this FERRULE_SECRET_KEY, and restart ferrule."
    )
    lines += [
        f"{_some(count, 'run')} of {project} can go on there." for project, count in moved.unfinished.items()
    ]
    output.result(moved, lines)


@key.command()
async def rotate(
    leaked: Annotated[bool, typer.Option("--leaked", help="Also end every derived token at once.")] = False,
) -> None:
    """Seal and sign with a new key, and retire all but the first key in FERRULE_SECRET_KEY."""
    from ferrule.companions.derived import MAX_TTL_S
    from ferrule.journal.journal import Journal

    home = _whole_home()
    if not (os.environ.get("FERRULE_DATABASE_URL", "").strip() or (home / "ferrule.db").is_file()):
        raise NotFound(f"{home} has no journal. FERRULE_HOME says which home to use")
    with closing(Journal(home)) as journal:
        number = await journal.vault.rotate(0 if leaked else MAX_TTL_S)
        only = journal.vault.opener
    output.result({"generation": number}, [f"Key {number} now seals and signs. Only {only} opens it."])


def _whole_home() -> Path:
    refuse_tenant("this command")
    return find_home()


def _some(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
