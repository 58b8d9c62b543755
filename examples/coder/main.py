"""Has an agent mend a copy of sample/, then runs the tests itself rather than take the agent's word."""

import asyncio
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

from coder import TESTS, Coder

import ferrule

HERE = Path(__file__).resolve().parent
SAMPLE = HERE / "sample"


async def main() -> int:
    with tempfile.TemporaryDirectory(prefix="coder-") as folder:
        copy = shutil.copytree(SAMPLE, Path(folder, "sample"), ignore=shutil.ignore_patterns("__pycache__"))
        async with ferrule.Runtime(project=HERE):
            coder = Coder(copy)
            print(await coder.mend(), coder.todos.status(), sep="\n\n", end="\n\n")
            async with ferrule.ShellTools(copy, read=[SAMPLE], network=False) as shell:
                print((await shell.run(f"diff -ru -x __pycache__ {shlex.quote(str(SAMPLE))} .")).stdout)
                report = await shell.run(TESTS)
    print(report.stderr, end="")
    return report.returncode


if __name__ == "__main__":
    try:
        sys.exit(asyncio.run(main()))
    except ferrule.FerruleError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit("\nInterrupted.")
