"""No public name, flag, route or operation goes away, and none arrives unnoticed."""

import re
from pathlib import Path

import pytest

from tests.promises import record, surface

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("kind", surface.KINDS)
def test_every_promise_is_kept_and_every_addition_recorded(kind):
    promised, offered = record.read(kind), dict(surface.KINDS[kind]())
    assert list(record.broken(promised, offered)) == []
    assert offered == promised, "if this is meant to be public for good, run `make promises`"


@pytest.mark.parametrize(
    ("then", "now", "kept"),
    [
        ("f(a, b=)", "f(a, b=, c=, *, d=)", True),
        ("f(a, *, b)", "f(a=, b=)", True),
        ("f(a, **)", "f(a, b=, **)", True),
        ("f", "f(a)", True),
        ("f(a)", "g(a)", False),
        ("f()", "f", False),
        ("f(a, b=)", "f(a)", False),
        ("f(a, b=)", "f(a, b)", False),
        ("f(a, b=)", "f(a, *, b=)", False),
        ("f(a, b=)", "f(a, c=, b=)", False),
        ("f(a)", "f(a, *, b)", False),
        ("f(a, **)", "f(a)", False),
        ("f(a, ..., *, b=)", "f(a, *, b=)", False),
        ("run(*, -q=, --quiet=)", "run(*, --quiet=)", False),
    ],
)
def test_a_change_breaks_a_promise_if_some_call_would_fail(then, now, kept):
    assert (not list(record.broken(dict([record.parse(then)]), dict([record.parse(now)])))) is kept


def test_only_the_public_modules_list_public_names():
    sources = (ROOT / "src").rglob("*.py")
    listing = [path for path in sources if re.search(r"^__all__\b", path.read_text(), re.M)]
    modules = {".".join(path.relative_to(ROOT / "src").with_suffix("").parts) for path in listing}
    assert {name.removesuffix(".__init__") for name in modules} == set(surface.MODULES)


def test_the_docs_and_examples_import_only_the_public_modules():
    files = [ROOT / "README.md", *(ROOT / "docs").glob("*.md"), *(ROOT / "examples").rglob("*.py")]
    imports = re.compile(r"^\s*(?:from|import) (ferrule[\w.]*)", re.M)
    used = {(path.name, module) for path in files for module in imports.findall(path.read_text())}
    assert [(name, module) for name, module in sorted(used) if module not in surface.MODULES] == []
