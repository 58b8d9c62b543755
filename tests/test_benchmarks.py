import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.harness import report
from benchmarks.harness.figures import Figure, Missing, Target

ROOT = Path(__file__).parents[1]


def benchmarks():
    for name in sorted(path.stem for path in ROOT.glob("benchmarks/[!_]*.py")):
        yield pytest.param(name, marks=[pytest.mark.cluster] * (name in ("cluster", "postgres")))


@pytest.mark.slow
@pytest.mark.parametrize("name", list(benchmarks()))
def test_ferrules_side_of_each_benchmark_runs_and_gets_the_right_replies(name):
    command = [sys.executable, "-m", "benchmarks", "--quick", "--no-peers", name]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert ("SQLite" if name == "postgres" else "not judged (quick)") in done.stdout  # that one has no target


@pytest.mark.parametrize(
    ("beside", "verdict"),
    [
        ({"a": 20, "b": 90}, "met"),
        ({"a": 19, "b": 90}, "missed"),
        ({"a": 20, "b": Missing("could not be run")}, "not judged"),
        ({"a": 19, "b": Missing("could not be run")}, "missed"),
        ({"a": 20, "b": Missing("left out", by_design=True)}, "met"),
    ],
)
def test_a_target_is_met_only_against_every_peer_that_counts(beside, verdict):
    assert Figure("Step", 10, "ms", Target("half", 0.5, relative=True), beside).verdict == verdict


def test_writing_one_benchmark_keeps_the_rest_of_the_page(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# Benchmarks\n")
    for name, value in (("gate", 11), ("steps", 22), ("gate", 33)):
        report.write(name, report.section(name, "Method.", [Figure("Call", value, "ms")], []), page)
    text = page.read_text()
    assert text.startswith("# Benchmarks\n") and "11 ms" not in text
    assert text.index("33 ms") < text.index("22 ms")


def test_the_summary_names_each_target_that_is_not_met():
    figures = [
        Figure(name, value, "ms", Target("under 5 ms", 5)) for name, value in (("Warm", 1), ("Cold", 9))
    ]
    text = report.summary({"A call, twice.": [*figures, Figure("Size", 3, "MB")]})
    assert "Of 2 targets, 1 are met" in " ".join(text.split())
    assert text.endswith("\n\n- [A call, twice](#a-call-twice): Cold (missed)")
