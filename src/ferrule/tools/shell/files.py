"""Reading and replacing one file, by descriptors, so that a link swapped in meanwhile leads nowhere."""

from __future__ import annotations

import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

MAX_FILE = 16 * 1024 * 1024


class TooLarge(ValueError):
    def __init__(self, path: Path) -> None:
        super().__init__(
            f"{path} is over the limit of {MAX_FILE >> 20} MiB; use run() with sed, head or grep"
        )


@contextmanager
def entry_at(root: Path, path: Path, *, create: bool = False) -> Iterator[Entry]:
    """`path` has had its links resolved, and lies under the folder `root`."""
    folder = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for name in path.relative_to(root).parts[:-1]:
            if create:
                with suppress(FileExistsError):
                    os.mkdir(name, dir_fd=folder)
            outer, folder = folder, os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
            os.close(outer)
        yield Entry(folder, path)
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        os.close(folder)


class Entry:
    """A name in an open folder."""

    def __init__(self, folder: int, path: Path) -> None:
        self._folder, self._path = folder, path
        self._seen: os.stat_result | None = None
        self._attributes: dict[str, bytes] = {}

    def read(self) -> bytes:
        # Without O_NONBLOCK, opening a named pipe waits for ever.
        file = os.open(self._path.name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=self._folder)
        try:
            self._seen = os.fstat(file)
            if stat.S_ISDIR(self._seen.st_mode):
                raise IsADirectoryError(f"{self._path} is a folder; list it with run('ls')")
            if not stat.S_ISREG(self._seen.st_mode):
                raise OSError(f"{self._path} is not a regular file")
            with suppress(AttributeError, OSError):  # access lists, where the system has them
                names = [name for name in os.listxattr(file) if not name.startswith("security.")]
                self._attributes = {name: os.getxattr(file, name) for name in names}
            with open(file, "rb", closefd=False) as stream:
                if self._seen.st_size > MAX_FILE or len(data := stream.read(MAX_FILE + 1)) > MAX_FILE:
                    raise TooLarge(self._path)
            return data
        finally:
            os.close(file)

    def write(self, data: bytes) -> None:
        """All or nothing. A file that `read` found keeps its mode and owner."""
        seen, folder, spare = self._seen, self._folder, f".ferrule-{secrets.token_hex(8)}"
        if len(data) > MAX_FILE:
            raise TooLarge(self._path)
        if seen and not seen.st_mode & 0o222:
            raise PermissionError(f"{self._path} is read-only; chmod u+w it first if it is meant to change")
        file = os.open(spare, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if seen else 0o666, dir_fd=folder)
        try:
            with open(file, "wb") as stream:
                stream.write(data)
                stream.flush()
                if seen:
                    self._imitate(file, seen)
                os.fsync(file)
            if seen and _version(os.stat(self._path.name, dir_fd=folder)) != _version(seen):
                raise ValueError(
                    f"{self._path} changed during the edit, so nothing was written; read it again"
                )
            os.replace(spare, self._path.name, src_dir_fd=folder, dst_dir_fd=folder)
        except BaseException:
            with suppress(OSError):
                os.unlink(spare, dir_fd=folder)
            raise
        with suppress(OSError):  # not every file system can sync a folder
            os.fsync(folder)

    def _imitate(self, file: int, original: os.stat_result) -> None:
        for owner in ((-1, original.st_gid), (original.st_uid, -1)):
            with suppress(OSError):
                os.fchown(file, *owner)
        for name, value in self._attributes.items():
            with suppress(OSError):
                os.setxattr(file, name, value)
        # As in the jail, and as the kernel does on any write, new content gets no setuid or setgid bit.
        os.fchmod(file, original.st_mode & 0o777)


def _version(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_ino, status.st_size, status.st_mtime_ns
