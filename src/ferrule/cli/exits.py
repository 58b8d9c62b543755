"""How a command ends: an exit status, and for an error one message with no traceback of ours."""

from __future__ import annotations

import os
import sys
import traceback
from typing import Any

import typer

from ferrule.cli import output
from ferrule.core import errors
from ferrule.core.response import describe
from ferrule.core.secrets import scrub

DONE, FAILED, BAD_INPUT, WAITING = 0, 1, 2, 3


class Interrupted(errors.FerruleError):
    """Ctrl-C or SIGTERM ended the command."""

    fault = errors.Fault.CALLER

    def __init__(self, signal: int) -> None:
        super().__init__("interrupted")
        self.signal = signal


def status_of(error: BaseException) -> int:
    if isinstance(error, typer.TyperException):
        return error.exit_code
    if isinstance(error, Interrupted):
        return 128 + error.signal
    from ferrule.gate.inbox import Waiting

    if isinstance(error, Waiting | errors.OutcomeUnknown):
        return WAITING
    refused = isinstance(error, errors.ConfigError | errors.InvalidCall | errors.NotFound | errors.Conflict)
    return BAD_INPUT if refused and not isinstance(error, errors.RunOwned) else FAILED


def failure(error: BaseException) -> dict[str, Any]:
    """The document of a command that failed, unless it has a shape of its own."""
    usage = isinstance(error, typer.TyperException)
    return {
        "success": False,
        "data": None,
        "error": error.format_message() if isinstance(error, typer.TyperException) else describe(error),
        "fault": errors.Fault.CALLER if usage else errors.fault_of(error),
    }


def report(error: BaseException) -> int:
    """Say what went wrong, and give the exit status for it."""
    try:
        output.result(failure(error))
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python's own last flush complains
        return FAILED
    if isinstance(error, BrokenPipeError) and not output.as_json():
        return FAILED  # as in `ferrule runs | head`
    explain(error)
    return status_of(error)


def explain(error: BaseException) -> None:
    """On stderr. An exception from the user's code comes with the user's own frames."""
    if not isinstance(error, errors.FerruleError | typer.TyperException):
        output.note(*_frames(error))
    first, *rest = str(failure(error)["error"]).split("\n")
    output.note([("error: ", "bold red"), first], *rest)
    if context := getattr(error, "ctx", None) if isinstance(error, typer.TyperException) else None:
        stray = first.startswith(("Got unexpected extra", "No such option"))
        if stray and any("--args" in each.opts for each in context.command.params):
            output.note("""A tool's arguments are one JSON object, as in --args '{"name": "value"}'.""")
        output.note(f"See `{context.command_path} --help`.")


def _frames(error: BaseException) -> list[str]:
    from ferrule.core.frames import users_frames

    everything = bool(os.environ.get("FERRULE_DEBUG"))
    frames = traceback.extract_tb(error.__traceback__) if everything else users_frames(error)
    written = scrub("".join(traceback.format_list(frames))).splitlines()
    return ["Traceback (most recent call last):", *written] if written else []
