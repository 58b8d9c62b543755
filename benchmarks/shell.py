"""A shell command.

`echo hi` through `ShellTools.run`, confined, as a one-call run, beside `bash -c 'echo hi'` started afresh by
`subprocess.run`. A command is a `once` call and waits for one fsync of the journal. That wait is taken as the
difference between a `once` tool and a `read` tool that do nothing, and is reported apart. Medians of 300 of
each, taken in turn. Memory is how much the process's peak RSS grows while a command prints 1 GB.
"""

from collections.abc import Iterator

from benchmarks.harness.bench import Bench
from benchmarks.harness.figures import Figure, Target


def measure(bench: Bench) -> Iterator[Figure]:
    sizes = {"calls": bench.size(300, quick=10), "printed": bench.size(10**9, quick=10**7)}
    found = bench.ask("shell.costs", **sizes)
    ms = {name: seconds * 1e3 for name, seconds in found["seconds"].items()}
    fsync, fresh = max(ms["once"] - ms["read"], 0), {"fresh bash": ms["fresh"]}
    target = Target("at most 3 fresh bashes", 3, relative=True)
    yield Figure("A command, less the fsync", ms["command"] - fsync, "ms", target, fresh)
    yield Figure("The journal's fsync", fsync, "ms")
    yield Figure("A command, in all", ms["command"], "ms", None, fresh)
    yield Figure("The first command, which starts the jail", ms["first"], "ms")
    yield Figure("Memory for 1 GB of output", found["grown_kb"] / 1024, "MB")
