"""What a benchmark is given: its sizes, scratch folders, and ways to start ferrule's and peers' probes."""

import json
import os
import socket
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from benchmarks.harness.figures import Missing
from benchmarks.harness.peers import QUIET, ROOT, Peer, install
from benchmarks.harness.process import Probe, ProbeFailed

T = TypeVar("T")

# Bound and never listening: a peer that looks for a trace viewer is refused here, and reaches nobody else.
_NO_VIEWER = socket.socket()
_NO_VIEWER.bind(("127.0.0.1", 0))


class Bench:
    def __init__(self, scratch: Path, *, quick: bool, with_peers: bool) -> None:
        self._scratch, self._quick, self._with_peers = scratch, quick, with_peers
        self.versions: list[str] = []

    def size(self, full: T, *, quick: T) -> T:
        return quick if self._quick else full

    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._scratch))

    def start(
        self, name: str, /, *, peer: Peer | None = None, folder: Path | None = None, **args: Any
    ) -> Probe:
        """Start `module.function` of `probes/`. It works in `folder`, and ferrule's home is inside that."""
        return self.python("-m", "benchmarks.probes", name, json.dumps(args), peer=peer, folder=folder)

    def ask(self, name: str, /, **args: Any) -> Any:
        """What a probe returns."""
        with self.start(name, **args) as probe:
            return probe.next()

    def python(self, *args: str, peer: Peer | None = None, folder: Path | None = None) -> Probe:
        folder = folder or self.folder()
        # Nothing else is inherited, so no probe sees the user's keys, proxies or settings.
        environment = {
            **{name: os.environ[name] for name in ("PATH", "LANG", "LD_LIBRARY_PATH") if name in os.environ},
            **QUIET,
            "HOME": str(folder),
            "FERRULE_HOME": str(folder / "home"),
            "OTLP_ENDPOINT": f"http://127.0.0.1:{_NO_VIEWER.getsockname()[1]}/v1/traces",
            "PYTHONPATH": str(ROOT),
        }
        return Probe([str(install(peer)[0]) if peer else sys.executable, *args], folder, environment)

    def of_peer(self, peer: Peer, measure: Callable[[Peer], T]) -> T | Missing:
        if not self._with_peers:
            return Missing("not run")
        problem = "could not be installed"
        try:
            if (version := install(peer)[1]) not in self.versions:
                self.versions.append(version)
            problem = "could not be run"
            return measure(peer)
        except ProbeFailed as error:
            print(f"  {peer.name} {problem}: {error}", file=sys.stderr, flush=True)
            return Missing(problem)
