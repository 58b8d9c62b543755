"""`credentials`: the secrets that services use. A value is read from a prompt or from stdin."""

from __future__ import annotations

import sys
from typing import Annotated

import typer

from ferrule.cli import output
from ferrule.cli.invocation import administer
from ferrule.core.errors import InvalidCall

app = typer.Typer()
credentials = typer.Typer(help="Store the secrets that services use.")
app.add_typer(credentials, name="credentials")

Name = Annotated[str, typer.Argument(metavar="NAME")]


@credentials.command("set", context_settings={"allow_extra_args": True})
async def set_(context: typer.Context, name: Name) -> None:
    """Store a credential. Its value is asked for, or read from stdin."""
    from pydantic import SecretStr

    if context.args or "=" in name:  # refused here, since the usual error would print it
        raise InvalidCall("the shell records its command line, so give the value at the prompt or on stdin")
    value = SecretStr(read_secret(name))
    stored = await administer("credentials.set", name=name, value=value)
    output.result(stored, [f"Stored {name}."])


@credentials.command("list")
async def list_() -> None:
    """List the names of the stored credentials."""
    found = await administer("credentials.list")
    rows = ((each.name, f"{each.updated_at.astimezone():%Y-%m-%d %H:%M}") for each in found)
    output.result(found, output.table(("NAME", "UPDATED"), rows) if found else ["No credential is stored."])


@credentials.command()
async def remove(name: Name) -> None:
    """Delete a credential."""
    removed = await administer("credentials.remove", name=name)
    output.result(removed, [f"Removed {name}."])


def read_secret(name: str) -> str:
    from getpass import getpass

    from ferrule.services.credentials import MAX_LENGTH

    if sys.stdin.isatty():
        return getpass(f"Value of {name}: ")
    data = sys.stdin.buffer.read(4 * MAX_LENGTH + 4)
    try:
        return data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8")
    except UnicodeDecodeError:
        raise InvalidCall("a credential must be text, in UTF-8; encode other bytes as base64") from None
