"""Removing a jail's private temporary folder, whatever was left in it."""

from __future__ import annotations

import contextlib
import itertools
import os


def remove_temp(folder: str) -> None:
    """Nothing may still run in the jail. Folders are hoisted to the top, so depth and modes don't matter."""
    with contextlib.suppress(OSError):
        os.rmdir(folder)
        return
    spare = (f"{folder}/{os.getpid()}.{number}.gone" for number in itertools.count())
    with contextlib.suppress(OSError):
        os.chmod(folder, 0o700)
        pending = [folder]
        while pending:
            current = pending.pop()
            for entry in list(os.scandir(current)):
                if entry.is_dir(follow_symlinks=False):
                    os.chmod(entry, 0o700)
                    pending.append(next(name for name in spare if not os.path.lexists(name)))
                    os.rename(entry, pending[-1])
                else:
                    os.unlink(entry)
            if current != folder:
                os.rmdir(current)
        os.rmdir(folder)
