"""Commands in a shell, and the fresh bash that they are compared with."""

import os
import resource
import subprocess
from collections import defaultdict
from statistics import median
from time import perf_counter
from typing import Any

from benchmarks.probes.gate import Counter
from benchmarks.probes.line import expect
from ferrule import Runtime, ShellTools


async def _fresh() -> bytes:
    return subprocess.run(["bash", "-c", "echo hi"], stdin=subprocess.DEVNULL, capture_output=True).stdout


async def costs(calls: int, printed: int) -> dict[str, Any]:
    os.mkdir("work")
    samples, counter = defaultdict(list), Counter()
    async with Runtime(), ShellTools("work") as shell:
        steps = {
            "once": (lambda: counter.once(1), 2),
            "read": (lambda: counter.read(1), 2),
            "command": (lambda: shell.run("echo hi"), "hi"),
            "fresh": (_fresh, b"hi\n"),
        }
        for _ in range(calls):
            for name, (step, wanted) in steps.items():
                started = perf_counter()
                expect(await step(), wanted)
                samples[name].append(perf_counter() - started)
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        expect((await shell.run(f"yes | head -c {printed}; echo end", timeout=300))[-3:], "end")
        grown = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
    seconds = {name: median(each) for name, each in samples.items()}
    return {"seconds": seconds | {"first": samples["command"][0]}, "grown_kb": grown}
