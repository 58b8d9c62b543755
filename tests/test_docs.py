"""Every Python block of the README and the docs runs, and their links lead somewhere."""

import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^( *)```python\n(.*?)^\1```", re.M | re.S)

# Each block is a statement list of its own, as in a notebook, so one without `await` has no running loop.
RUNNER = """
import ast, asyncio, inspect, sys, types

path = sys.argv[1]
page = sys.modules["__main__"] = types.ModuleType("__main__")
page.__file__, sys.argv = path, [path]
with open(path, encoding="utf-8") as file:
    lines = file.readlines()
starts = [n for n, line in enumerate(lines) if line == "# %%\\n"]
with asyncio.Runner() as runner:
    for start, end in zip(starts, [*starts[1:], len(lines)]):
        source = "\\n" * start + "".join(lines[start:end])
        code = compile(source, path, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        if inspect.iscoroutine(outcome := eval(code, vars(page))):
            runner.run(outcome)
"""


def anchors_of(page):
    headings = re.findall(r"^#+ (.+)", re.sub(r"```.*?```", "", page.read_text(), flags=re.S), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def run_page(text, folder):
    """From a real file, so that source is available, with each line where it is on the page."""
    script = ""
    for block in BLOCK.finditer(text):
        script += "\n" * (text.count("\n", 0, block.start()) - script.count("\n"))
        script += "# %%\n" + textwrap.dedent(block[2])
    (path := folder / "page.py").write_text(script, encoding="utf-8")
    command = [sys.executable, "-c", RUNNER, path]
    return subprocess.run(
        command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=100
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(p.read_text())], ids=lambda page: page.name
)
def test_a_pages_examples_run(page, tmp_path):
    ended = run_page(page.read_text(), tmp_path)
    assert ended.returncode == 0, f"line numbers in page.py are those of {page.name}\n{ended.stderr}"


def test_the_readmes_example_pays_once_however_often_it_is_run(tmp_path):
    (script := tmp_path / "example.py").write_text(BLOCK.search(PAGES[0].read_text())[2])
    command = [sys.executable, script]
    printed = [subprocess.check_output(command, cwd=tmp_path, text=True, timeout=100) for _ in range(2)]
    assert printed == ["paying A-1\npaying A-2\nRefunded.\n", "Refunded.\n"]


def test_a_wrong_example_fails_at_its_line_on_the_page(tmp_path):
    page = (
        "# A\n```python\nimport asyncio\n```\ntext\n```python\nassert await asyncio.sleep(0, 1) == 2\n```\n"
    )
    ended = run_page(page, tmp_path)
    assert ended.returncode == 1
    assert 'page.py", line 7' in ended.stderr
    assert "AssertionError" in ended.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_to_files_and_headings(page):
    def exists(file, heading):
        target = page.parent / file if file else page
        return target.exists() and (not heading or heading in anchors_of(target))

    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.S)
    links = re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose)
    assert [link for link in links if not exists(*link)] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
