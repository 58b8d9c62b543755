"""Fuzz the parsers with atheris, each for a bounded time. An input that breaks one is kept in .cache/fuzz."""

import argparse
import importlib
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.fuzz import TARGETS

FINDINGS = Path(__file__).parents[2] / ".cache" / "fuzz"


def fuzz(name, flags):
    """Never returns: libFuzzer ends the process."""
    import atheris

    # atheris instruments a module as it is imported, and ferrule imports many only on first use.
    with atheris.instrument_imports(include=["ferrule"], enable_loader_override=False):
        target = importlib.import_module(f"tests.fuzz.{name}")
        for module in target.MODULES:
            importlib.import_module(module)
    for number, seed in enumerate(target.SEEDS):
        Path(flags[-1], f"seed-{number}").write_bytes(seed)
    atheris.Setup([name, *flags], target.check)
    atheris.Fuzz()


def survives(name, options):
    FINDINGS.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="ferrule-fuzz-") as corpus:
        flags = [
            f"-max_total_time={options.seconds}",
            f"-runs={options.inputs}",
            f"-seed={options.seed}",
            "-timeout=20",
            "-rss_limit_mb=1024",
            "-max_len=4096",
            f"-artifact_prefix={FINDINGS}/{name}-",
            corpus,
        ]
        code = f"from tests.fuzz.__main__ import fuzz; fuzz({name!r}, {flags!r})"
        env = os.environ | {"PYTHONHASHSEED": "0"}  # so that a seed takes the same course again
        ended = subprocess.run(
            [sys.executable, "-c", code], env=env, capture_output=True, text=True, errors="replace"
        )
    done = re.search(r"#(\d+)\s+DONE\s+cov: (\d+)", ended.stderr)
    if ended.returncode == 0 and done:
        print(f"{name}: {int(done[1]):,} inputs reached {done[2]} edges, and nothing broke", flush=True)
        return True
    said = [line for line in ended.stderr.splitlines() if not line.startswith(("#", "INFO:"))]
    print(f"{name}: FAILED", ended.stdout, *said[-25:], sep="\n", flush=True)
    return False


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(TARGETS)}; else all")
    parser.add_argument("--seconds", type=int, default=60, help="for each target")
    parser.add_argument("--inputs", type=int, default=-1, help="stop each target after this many")
    parser.add_argument("--seed", type=int, default=0, help="0, the default, is a new one each time")
    options = parser.parse_intermixed_args()
    if unknown := [name for name in options.names if name not in TARGETS]:
        parser.error(f"there is no target {unknown[0]}; choose from {', '.join(TARGETS)}")
    broken = [name for name in options.names or TARGETS if not survives(name, options)]
    return 1 if broken else 0


if __name__ == "__main__":
    sys.exit(main())
