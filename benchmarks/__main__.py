"""Measure ferrule beside its peers. A missed target is reported; only a failed benchmark fails the run."""

import argparse
import importlib
import pkgutil
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.harness import report
from benchmarks.harness.bench import Bench
from benchmarks.harness.process import ProbeFailed


def main() -> int:
    found = pkgutil.iter_modules([str(Path(__file__).parent)])
    known = [module.name for module in found if not module.ispkg and not module.name.startswith("_")]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(known)}; else all")
    parser.add_argument("--no-peers", action="store_true", help="measure ferrule's side alone")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--quick", action="store_true", help="tiny sizes, to check that it all works")
    mode.add_argument("--write", action="store_true", help="put the results into docs/benchmarks.md")
    options = parser.parse_intermixed_args()
    if unknown := [name for name in options.names if name not in known]:
        parser.error(f"there is no benchmark {unknown[0]}; choose from {', '.join(known)}")

    print(report.machine())
    failed, measured = [], {}
    for name in options.names or known:
        module = importlib.import_module(f"benchmarks.{name}")
        title, _, method = (module.__doc__ or name).partition("\n")
        print(f"\n{name}: {title}", flush=True)
        figures, started = [], time.monotonic()
        with tempfile.TemporaryDirectory(prefix="ferrule-bench-") as scratch:
            bench = Bench(Path(scratch), quick=options.quick, with_peers=not options.no_peers)
            try:
                for figure in module.measure(bench):
                    figures.append(figure)
                    print(report.lines(figure, judged=not options.quick), flush=True)
            except ProbeFailed as error:
                print(f"  FAILED: {error}", flush=True)
                failed.append(name)
                continue
        print(f"  ({', '.join([f'took {time.monotonic() - started:.0f} s', *bench.versions])})")
        measured[title] = figures
        if options.write:
            text = report.section(title, method, figures, bench.versions, apart=bool(options.names))
            report.write(name, text)
    if options.write and not options.names:
        report.write("summary", report.summary(measured))
    if failed:
        print(f"\nfailed: {', '.join(failed)}")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
