"""A yes or no from the person at the terminal."""

from __future__ import annotations

import os
import sys

from ferrule.cli import output


def can_ask() -> bool:
    from ferrule.runtime.terminal import at_terminal

    return at_terminal() and not output.as_json()


async def agreed(question: str) -> bool:
    """No, unless a person at a terminal says yes. The loop keeps running, so Ctrl-C works."""
    import asyncio

    from ferrule.journal.views import printable
    from ferrule.runtime.terminal import discard_typeahead

    if not can_ask():
        return False
    discard_typeahead()
    print(f"{printable(question)} [y/N] ", end="", file=sys.stderr, flush=True)
    loop, typed, terminal = asyncio.get_running_loop(), asyncio.Event(), sys.stdin.fileno()
    loop.add_reader(terminal, typed.set)
    try:
        await typed.wait()
    finally:
        loop.remove_reader(terminal)
    return os.read(terminal, 4096).strip().lower() in (b"y", b"yes")
