"""Unpacks a zip. Its list of entries is judged whole before anything is written."""

from __future__ import annotations

import os
import re
import shutil
import stat
import zipfile
import zlib
from pathlib import Path

from ferrule.core.errors import ConfigError

MAX_BYTES = 200 * 1024 * 1024
MAX_ENTRIES = 20_000
MAX_DEPTH = 40
MAX_LINK_BYTES = 4096


def unpack(archive: Path, folder: Path, called: str) -> None:
    """Into a new folder, which the caller discards after an error. `called` names the archive in errors."""
    try:
        if archive.stat().st_size > MAX_BYTES:
            raise ValueError(f"it is larger than the limit of {MAX_BYTES >> 20} MiB")
        with zipfile.ZipFile(archive) as opened:
            _write(opened, _judged(opened.infolist()), folder)
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
        raise ConfigError(f"{called} is not a zip that can be read: {error}") from None
    except ValueError as error:
        raise ConfigError(f"{called} is refused: {error}") from None
    except OSError as error:
        raise ConfigError(f"cannot unpack {called}: {error.strerror or error}") from None


def _judged(entries: list[zipfile.ZipInfo]) -> dict[str, zipfile.ZipInfo]:
    if len(entries) > MAX_ENTRIES:
        raise ValueError(f"it has more than the limit of {MAX_ENTRIES:,} entries")
    # zipfile never gives more bytes than an entry declares.
    if sum(entry.file_size for entry in entries) > MAX_BYTES:
        raise ValueError(f"it unpacks to more than the limit of {MAX_BYTES >> 20} MiB")
    files = {}
    for entry in entries:
        name = _name_of(entry).replace("\\", "/")  # as some Windows programs write it
        if re.match(r"/|[A-Za-z]:", name) or ".." in name.split("/"):
            raise ValueError(f"{name[:200]} leaves its folder")
        if name.count("/") > MAX_DEPTH:
            raise ValueError(f"{name[:200]} is deeper than the limit of {MAX_DEPTH} folders")
        if entry.flag_bits & 0x1:
            raise ValueError("it is encrypted; unpack it, and import the folder")
        if name and not name.endswith("/"):
            files[name] = entry
    return files


def _name_of(entry: zipfile.ZipInfo) -> str:
    """macOS and Info-ZIP write UTF-8 without saying so."""
    try:
        return entry.filename if entry.flag_bits & 0x800 else entry.filename.encode("cp437").decode()
    except UnicodeError:
        return entry.filename


def _write(opened: zipfile.ZipFile, files: dict[str, zipfile.ZipInfo], folder: Path) -> None:
    links = {}
    folder.mkdir(parents=True)
    for name, entry in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        mode = entry.external_attr >> 16
        with opened.open(entry) as source:
            if stat.S_ISLNK(mode):
                links[name] = os.fsdecode(source.read(MAX_LINK_BYTES))
                continue
            with path.open("wb") as target:
                shutil.copyfileobj(source, target)
        if mode & stat.S_IXUSR:
            path.chmod(0o755)
    # Links are made when every folder exists, so nothing is written through one.
    for name, destination in links.items():
        (folder / name).symlink_to(destination)
    for name in links:
        if not Path(os.path.realpath(folder / name)).is_relative_to(folder.resolve()):
            raise ValueError(f"{name[:200]} is a link that leaves its folder")
