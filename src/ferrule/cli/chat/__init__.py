"""`chat` and `chats`: talk to an agent, and list the conversations that can be reopened."""

from __future__ import annotations

from typing import Annotated

import typer

from ferrule.cli import output
from ferrule.cli.invocation import open_runtime
from ferrule.cli.run import Model
from ferrule.core.errors import ConfigError, InvalidCall, NotFound

app = typer.Typer()


@app.command()
async def chat(
    target: Annotated[str | None, typer.Argument(metavar="[FILE.py:Class]")] = None,
    id: Annotated[
        str | None, typer.Option("--id", metavar="ID", help="Names the chat. The same id reopens it.")
    ] = None,
    latest: Annotated[bool, typer.Option("--continue", "-c", help="Reopen the latest chat.")] = False,
    model: Model = None,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Show the code and every step.")] = False,
) -> int:
    """Talk to an agent. With none named, an assistant has what the project serves."""
    from ferrule.cli.chat.piped import Piped
    from ferrule.cli.chat.terminal import Terminal
    from ferrule.runtime.chats.chat import Chat
    from ferrule.runtime.factories import load_target
    from ferrule.runtime.terminal import at_terminal

    if latest and id is not None:
        raise InvalidCall("chat takes either --id or --continue")
    async with open_runtime(model=model) as runtime:
        factory, method = (None, None) if target is None else load_target(target, runtime.project.root)
        if target and method:
            raise ConfigError(f"chat takes a class or a factory, as in {target.rpartition('.')[0]}")
        if latest:
            if not (found := Chat.recent(1, runtime=runtime)):
                raise NotFound(f"there is no chat to continue in {runtime.project.root}")
            id = found[0].id
        front = Terminal if at_terminal() else Piped
        return await front(runtime, factory, id, verbose=verbose).converse()


@app.command()
async def chats(
    limit: Annotated[int, typer.Option(metavar="N", min=1, help="At most this many.")] = 50,
) -> None:
    """List the project's chats, the latest first."""
    from ferrule.cli.chat.screen import chat_table
    from ferrule.runtime.chats.chat import Chat

    async with open_runtime() as runtime:
        found = Chat.recent(limit, runtime=runtime)
    output.result(found, chat_table(found))
