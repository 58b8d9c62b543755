import re

import pytest

from ferrule.agents.prompt import MONTY_SUBSET
from ferrule.core.errors import ConfigError
from ferrule.core.media import File
from ferrule.tools.todos.todo import Todo
from tests.sandbox.host import wire


@pytest.mark.parametrize(
    ("code", "why"),
    [
        ("def f():\n    yield 1", "yield"),
        ("import heapq", "heapq"),
        ("x = 1\ndel x", "del of a variable"),
        ("class A:\n    def __bool__(self): return False", "does not support __bool__"),
        ("class A(Exception):\n    code = 1", "an exception class with a body"),
        ("sorted([1, 2], key=lambda n: self.add(n, 1))", "cannot suspend"),
        ("file.to_fields()", "File.to_fields() is not available"),
        ("File.from_file('notes.txt')", "use from_bytes()"),
        ("file.name = 'x'", "cannot be assigned"),
    ],
)
async def test_what_monty_lacks_is_an_error_that_names_it(box, host, code, why):
    cls = wire("import", module="ferrule.core.media", name="File")
    cell = await box.run(code, file=File.from_bytes(b"a", media_type="text/plain"), File=cls)
    assert why in cell.error
    assert (cell.stopped, host.requests) == (False, [])


async def test_every_module_that_the_prompt_names_imports(box):
    listed = re.search(r"imports only (.*?)\. ", re.sub(r" \(.*?\)", "", MONTY_SUBSET))[1]
    assert await box.value(f"import {listed.replace(' and', ',')}\nreturn math.floor(1.5)") == 1


async def test_a_module_that_the_agent_imports_and_monty_lacks_is_named(box):
    cell = await box.run("pd.DataFrame()", pd=wire("import", module="pandas"))
    assert "cannot `import pandas`" in cell.stderr


async def test_grants_give_their_folders_and_no_others(start, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("in", "out", "other"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "a.txt").write_text(name)
    box = await start(read=[tmp_path / "in"], write=[tmp_path / "out"])
    await box.printed("with open('out/b.txt', 'w') as file:\n    file.write(open('in/a.txt').read())")
    assert (tmp_path / "out/b.txt").read_text() == "in"
    assert "PermissionError" in (await box.run("open('in/a.txt', 'w')")).error
    assert "PermissionError" in (await box.run("open('other/a.txt').read()")).error


async def test_grants_that_monty_cannot_keep_are_refused(start, tmp_path):
    (inner := tmp_path / "inner").mkdir()
    (file := tmp_path / "a.txt").touch()
    for why, options in {
        "it is a file": {"read": [file]},
        "overlaps ferrule's home": {"read": [tmp_path], "home": inner},
        "inside the readable folder": {"read": [tmp_path], "write": [inner]},
    }.items():
        with pytest.raises(ConfigError, match=why):
            await start(**options)


async def test_a_change_inside_a_todo_is_refused_rather_than_lost(box):
    cell = await box.run("todo.deps.append('b')", todo=Todo("1", "one", deps=["a"]))
    assert "deps cannot be changed in place" in cell.error
    assert await box.value("return todo.deps") == ["a"]
