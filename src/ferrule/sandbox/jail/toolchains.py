"""The environment that a shell starts with, and what it must read for the programs on its PATH to work."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

_KEPT = (
    "LANG",
    "LC_ALL",
    "LC_CTYPE",
    "TZ",
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "JAVA_HOME",
    "GOROOT",
    "PYENV_VERSION",
)
# Nobody is there to page through output or answer a question.
_UNATTENDED = {
    "TERM": "dumb",
    "PAGER": "cat",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_EDITOR": "false",
    "NO_COLOR": "1",
}
# Named one by one, because credentials lie beside them, as in ~/.cargo.
_BESIDE_BIN = ("lib", "lib64", "libexec", "include", "pyvenv.cfg")
_BESIDE_SHIMS = ("bin", "libexec", "versions", "version", "installs", "plugins", "pyenv.d", "rbenv.d")
# A folder with one of these is an installation of Go or a JDK, and nothing else.
_INSTALLED = ("go.env", "lib/jvm.cfg", "bin/jshell")
_SYSTEM = frozenset(map(Path, ("/bin", "/sbin", "/usr/bin", "/usr/sbin")))


def environment() -> dict[str, str]:
    folders = [each for each in os.environ.get("PATH", os.defpath).split(os.pathsep) if os.path.isabs(each)]
    found = {name: os.environ[name] for name in _KEPT if name in os.environ}
    if sys.prefix != sys.base_prefix:  # run as .venv/bin/python, it is active in all but the PATH
        found.setdefault("VIRTUAL_ENV", sys.prefix)
    if "VIRTUAL_ENV" in found and (programs := os.path.join(found["VIRTUAL_ENV"], "bin")) not in folders:
        folders.insert(0, programs)
    if (rustup := _rustup()).is_dir():
        found["RUSTUP_HOME"] = str(rustup)
    return {"LANG": "C.UTF-8", **_UNATTENDED, **found, "PATH": os.pathsep.join(folders)}


def readable(path: str, writable: Sequence[Path]) -> list[Path]:
    """Nothing in a writable folder counts, or a link made there would widen the next shell."""

    def is_safe(each: Path) -> bool:
        steps = (Path(os.path.realpath(step)) for step in (each, *each.parents))
        inside = any(step.is_relative_to(folder) for step in steps for folder in writable)
        return not inside and not Path.home().is_relative_to(os.path.realpath(each))

    folders = [each for each in map(Path, path.split(os.pathsep)) if each not in _SYSTEM and is_safe(each)]
    folders += {target for folder in folders for target in _linked_from(folder, writable)} - _SYSTEM
    wanted = [part for folder in folders if is_safe(folder) for part in _installation(folder)]
    wanted += [_rustup(), Path.home() / ".local/share/uv/python", Path.home() / ".pyenv/versions"]
    wanted += [*Path("/etc").glob("java*"), *Path("/etc").glob("python3*"), Path("/etc/perl")]
    wanted.append(Path("/etc/ssl/openssl.cnf"))  # Node does not start without it, network or none
    return sorted({Path(os.path.realpath(each)) for each in wanted if os.path.exists(each) and is_safe(each)})


def _rustup() -> Path:
    return Path(os.environ.get("RUSTUP_HOME") or Path.home() / ".rustup")


def _linked_from(folder: Path, writable: Sequence[Path]) -> Iterator[Path]:
    """The `bin` folders that its programs are links into, as those of pipx and of a venv are."""
    with suppress(OSError):
        for link in filter(Path.is_symlink, folder.iterdir()):
            first = Path(os.path.realpath((folder / link.readlink()).parent))
            target = Path(os.path.realpath(link)).parent
            if target.name == "bin" and not any(map(first.is_relative_to, writable)):
                yield target


def _installation(folder: Path) -> list[Path]:
    prefix = folder.parent
    if folder.name == "shims":
        return [folder, *(prefix / name for name in _BESIDE_SHIMS)]
    if folder.name != "bin" or prefix == Path.home():
        return [folder]
    if prefix != Path("/usr/local") and any(os.path.exists(prefix / sign) for sign in _INSTALLED):
        return [prefix]
    shared = [] if prefix.name == ".local" else [prefix / "share"]  # where every application keeps its data
    return [folder, *shared, *(prefix / name for name in _BESIDE_BIN)]
