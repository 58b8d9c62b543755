"""Figures as text for the terminal, and as sections of docs/benchmarks.md."""

import os
import platform
import re
import sqlite3
import textwrap
from collections.abc import Mapping, Sequence
from datetime import date
from pathlib import Path

import psutil

from benchmarks.harness.figures import Figure, Missing
from benchmarks.harness.peers import ROOT

PAGE = ROOT / "docs" / "benchmarks.md"
_MARK = re.compile(r"^<!-- benchmark: (\w+) -->\n", re.MULTILINE)


def machine() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
    return (
        f"{os.cpu_count()} cores ({named[1] if named else platform.machine()}), "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, {platform.system()}, "
        f"Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}"
    )


def lines(figure: Figure, *, judged: bool) -> str:
    text = f"  {figure.name}: {_measured(figure)}"
    if figure.beside:
        text += f"\n      beside  {_beside(figure)}"
    if figure.target:
        text += f"\n      target  {figure.target.text}: {figure.verdict if judged else 'not judged (quick)'}"
    return text


def section(
    title: str, method: str, figures: Sequence[Figure], versions: Sequence[str], *, apart: bool = False
) -> str:
    """`apart` is for a benchmark that did not run with all the others, and so has its own date."""
    rows = [("", "ferrule", "In the same run", "Target", "Verdict"), ("---",) * 5]
    rows += [
        (f.name, _measured(f), _beside(f), f.target.text if f.target else "", f.verdict) for f in figures
    ]
    table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    notes = [f"Versions: {', '.join(versions)}."] if versions else []
    notes += [f"Measured apart, on {date.today()}: {machine()}."] if apart else []
    parts = [f"## {title.rstrip('.')}", method.strip(), table, textwrap.fill(" ".join(notes), 110)]
    return "\n\n".join(filter(None, parts)) + "\n"


def summary(measured: Mapping[str, Sequence[Figure]]) -> str:
    """Of a whole run, from each section's title and figures. The values stay in their sections."""
    judged = [(title, each) for title, figures in measured.items() for each in figures if each.target]
    unmet = [
        f"- [{title.rstrip('.')}](#{_anchor(title)}): {each.name} ({each.verdict})"
        for title, each in judged
        if each.verdict != "met"
    ]
    opening = (
        f"One run of the whole suite, on {date.today()}: {machine()}. "
        f"Of {len(judged)} targets, {len(judged) - len(unmet)} are met{'. These are not:' if unmet else '.'}"
    )
    return "\n".join(["## Summary", "", textwrap.fill(opening, 110), "", *unmet])


def write(name: str, text: str, page: Path = PAGE) -> None:
    """Replace one benchmark's section, or add it at the end. The rest of the page stays."""
    opening, *marked = _MARK.split(page.read_text(encoding="utf-8"))
    sections = dict(zip(marked[::2], marked[1::2], strict=True)) | {name: text}
    parts = [opening, *(f"<!-- benchmark: {name} -->\n{text}" for name, text in sections.items())]
    page.write_text("\n\n".join(part.strip() for part in parts) + "\n", encoding="utf-8")


def _anchor(title: str) -> str:
    return re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")


def _measured(figure: Figure) -> str:
    ratio = "" if figure.ratio is None else f" ({figure.ratio:.2f}\N{MULTIPLICATION SIGN})"
    return _amount(figure.value, figure.unit) + ratio


def _beside(figure: Figure) -> str:
    return "; ".join(
        f"{name} {value.why if isinstance(value, Missing) else _amount(value, figure.unit)}"
        for name, value in figure.beside.items()
    )


def _amount(value: float, unit: str) -> str:
    return f"{f'{value:,.0f}' if abs(value) >= 100 else f'{value:.3g}'} {unit}".strip()
