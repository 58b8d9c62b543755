"""Gets one commit of a git repository as a zip. With no checkout, no hook, filter or submodule runs."""

from __future__ import annotations

import os
import re
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from ferrule.core.errors import ConfigError, Unavailable
from ferrule.skills.library import archives

TIMEOUT_S = 120

_URL = re.compile(r"(https?|ssh|git|file)://|\w[\w.-]*@[\w.-]+:", re.I)
_PAGE = re.compile(r"(https://[^/]+/[^/]+/[^/]+?)(?:/-)?/(?:tree|blob)/([^/]+)/?(.*?)/?")
# Or git would run these commands on the caller's own repository, as when ferrule is called from a hook.
_OWN_REPOSITORY = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR")


@dataclass(frozen=True, slots=True)
class Repository:
    url: str
    ref: str = ""
    path: str = ""

    @property
    def name(self) -> str:
        return re.split(r"[/:]", self.url.removesuffix("/").removesuffix(".git").rstrip("/"))[-1]


def without_credentials(source: str) -> str:
    """The arguments of an import are recorded, and git's can be seen in the process list."""
    if re.match(r"\s*(?:git\+)?(?:https?://[^/]*@|\w+://[^/]*:[^/]*@)", source, re.I):
        raise ConfigError("take the credentials out of the URL; git's credential helper or ssh key is used")
    return source


def repository_at(source: str) -> Repository | None:
    """From `URL`, `URL#ref`, `URL#ref:folder`, or the address of a folder's page. None for a local path."""
    if not _URL.match(source):
        return None
    without_credentials(source)
    url, _, wanted = source.partition("#")
    if page := _PAGE.fullmatch(url):
        url, ref, path = page[1], unquote(page[2]), unquote(page[3])
    else:
        ref, _, path = wanted.partition(":")
    if path.startswith("/") or ".." in path.split("/"):
        raise ConfigError(f"{path[:200]} leaves the repository")
    return Repository(url, ref, path.removesuffix("SKILL.md").rstrip("/"))


def fetch(repository: Repository, scratch: Path) -> Path:
    """The zip, in an empty folder that is given for the work."""
    bare, archive = scratch / "git", scratch / "git.zip"
    branch = [f"--branch={repository.ref}"] if repository.ref else []
    clone = ["clone", "--quiet", "--bare", "--depth=1", "--template=", *branch, "--", repository.url, "git"]
    _git(repository, clone, scratch, bare)
    (bare / "info").mkdir(exist_ok=True)
    (bare / "info" / "attributes").write_text("* -export-ignore -export-subst -filter -ident -text\n")
    only = [repository.path] if repository.path else []
    pack = ["--git-dir=git", "archive", "--format=zip", "-0", "--output=git.zip", "HEAD", "--", *only]
    _git(repository, pack, scratch, archive)
    return archive


def _git(repository: Repository, arguments: list[str], scratch: Path, growing: Path) -> None:
    environment = {name: value for name, value in os.environ.items() if name not in _OWN_REPOSITORY}
    environment |= {"GIT_TERMINAL_PROMPT": "0", "GIT_ALLOW_PROTOCOL": "https:http:ssh:git:file"}
    command = ["git", "-c", f"core.hooksPath={os.devnull}", *arguments]
    deadline = time.monotonic() + TIMEOUT_S
    with (scratch / "log").open("w+", errors="replace") as log:
        try:
            git = subprocess.Popen(
                command, cwd=scratch, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        except FileNotFoundError:
            raise Unavailable("importing from a URL needs git, which is not installed") from None
        try:
            while git.poll() is None:
                with suppress(subprocess.TimeoutExpired):
                    git.wait(0.1)
                if _size(growing) > archives.MAX_BYTES:
                    limit = archives.MAX_BYTES >> 20
                    raise ConfigError(f"{repository.url} is larger than the limit of {limit} MiB")
                if time.monotonic() > deadline:
                    raise Unavailable(f"{repository.url} took longer than the limit of {TIMEOUT_S} s")
        finally:
            git.kill()
            git.wait()
        if git.returncode:
            log.seek(0)
            raise ConfigError(f"git cannot get {repository.url}: {' '.join(log.read(1000).split())}")


def _size(path: Path) -> int:
    size = 0
    for file in (path, *(Path(folder, name) for folder, _, names in os.walk(path) for name in names)):
        with suppress(OSError):  # git renames as it goes
            size += file.stat().st_size
    return size
