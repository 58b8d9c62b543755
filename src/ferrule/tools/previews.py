"""What a pending edit would do, for the person who is asked to approve it."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from ferrule.tools.shell import edits
from ferrule.tools.shell.document import Document
from ferrule.tools.shell.files import entry_at
from ferrule.tools.shell.results import Match


def edit_preview(tool_name: str, arguments: dict[str, Any], cwd: str | Path | None = None) -> str | None:
    """A unified diff for a call of `replace` or `write_file`, from its arguments as plain JSON.

    `cwd` is the shell's folder. None for another tool, or for an edit that would fail or change nothing.
    """
    method = tool_name.rpartition(".")[2]
    try:
        if method == "write_file":
            before = _document(name := arguments["path"], cwd)
            return edits.diff(before, edits.overwritten(before, arguments["content"]), name) or None
        if method == "replace":
            target = arguments.get("match") or arguments["path"]
            target = Match(**target) if isinstance(target, dict) else target
            edit = edits.Replacement.of(target, arguments.get("old"), arguments.get("new"))
            before = _document(edit.path, cwd)
            return edits.diff(before, edit.apply(before), edit.path) or None
    except (AttributeError, KeyError, OSError, TypeError, ValueError):
        return None
    return None


def _document(name: str, cwd: str | Path | None) -> Document:
    path = Path(os.path.realpath(Path(cwd or ".", name)))
    try:
        with entry_at(path.parent, path) as entry:
            return Document.decode(str(path), entry.read())
    except FileNotFoundError:
        return Document(str(path))
