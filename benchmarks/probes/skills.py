"""Listing a large skill library."""

from time import perf_counter

from benchmarks.probes.line import expect
from ferrule import Runtime

DESCRIPTION = "Prepares the monthly report for one region. Use when asked for totals, trends or a forecast."
BODY = "1. Read the ledger, compare it with the last month's, and note what has changed.\n" * 60


def fill(count: int) -> None:
    from ferrule.skills.library.library import Library

    with Runtime() as runtime:
        custom = Library(runtime.home).shelf.custom
    for n in range(count):
        description = f">-\n  {DESCRIPTION}\n  {DESCRIPTION}" if n % 10 else f"Reports: {DESCRIPTION}"
        more = "license: MIT\nallowed-tools: Bash(git:*) Read\nmetadata:\n  version: '1.0'"
        (folder := custom / f"report-{n}").mkdir(parents=True)
        (folder / "SKILL.md").write_text(
            f"---\nname: report-{n}\ndescription: {description}\n{more}\n---\n{BODY}"
        )


async def seconds(count: int, rounds: int) -> list[float]:
    samples = []
    async with Runtime() as runtime:
        for _ in range(rounds):
            started = perf_counter()
            found = await runtime.admin("skills.list")
            samples.append(perf_counter() - started)
            expect(sum(skill.description.endswith(DESCRIPTION) for skill in found), count)
    return samples
