"""Finds the user's own code in a traceback."""

from __future__ import annotations

import os
import traceback
from pathlib import Path

from ferrule.core.response import describe

_OURS = f"{Path(__file__).parents[1]}{os.sep}"
_PYTHONS = f"{Path(traceback.__file__).parent}{os.sep}"


def located(error: BaseException) -> str:
    """The error with the user's own file and line, in place of a traceback through ours."""
    if isinstance(error, SyntaxError):
        return f"{error.filename}:{error.lineno}: {type(error).__name__}: {error.msg}"
    own = users_frames(error)
    return f"{own[-1].filename}:{own[-1].lineno}: {describe(error)}" if own else describe(error)


def users_frames(error: BaseException) -> list[traceback.FrameSummary]:
    """Those that are neither ours, nor Python's, nor a library's."""
    frames = traceback.extract_tb(error.__traceback__)
    foreign = (_OURS, _PYTHONS, "<")
    return [f for f in frames if not f.filename.startswith(foreign) and "site-packages" not in f.filename]
