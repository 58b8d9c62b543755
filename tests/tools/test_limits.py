import pytest

from ferrule import InvalidCall, ShellTools, TodoManager
from ferrule.core.codec import dumps
from ferrule.tools.shell import files, output, tools
from ferrule.tools.todos.tools import MAX_BYTES

pytestmark = pytest.mark.usefixtures("runtime")


@pytest.fixture
async def shell(tmp_path):
    (tmp_path / "work").mkdir()
    async with ShellTools(tmp_path / "work") as opened:
        yield opened


def test_the_size_of_a_list_of_todos():
    todos = TodoManager()
    todo = todos.add("a")
    room = MAX_BYTES - len(dumps(todos.to_dict()))
    todos.update(todo.id, notes="x" * room)
    with pytest.raises(ValueError, match="200,000 bytes"):
        todos.update(todo.id, notes="x" * (room + 1))
    assert len(todo.notes) == room


@pytest.mark.parametrize("more", [0, 1])
def test_the_length_of_output(more):
    kept, streamed = output.Output(), output.Output()
    kept.add(b"x" * (output.MAX_CHARS + more))
    assert ("left out" in kept.text) == bool(more) and len(kept.text) <= output.MAX_CHARS
    assert len(streamed.add(b"x" * (output.MAX_STREAMED + more))) == output.MAX_STREAMED
    assert streamed.unstreamed == "x" * more


@pytest.mark.slow
async def test_a_command_its_input_and_its_time(shell):
    assert await shell.run("echo a #".ljust(tools.MAX_COMMAND, "x"), timeout=86_400) == "a"
    assert await shell.run("wc -c", stdin="x" * files.MAX_FILE) == str(files.MAX_FILE)
    for given, named in (
        ({"command": "#" * (tools.MAX_COMMAND + 1)}, "1,000,000"),
        ({"command": ":", "stdin": "x" * (files.MAX_FILE + 1)}, "16,777,216"),
        ({"command": ":", "timeout": 86_401}, "86400"),
    ):
        with pytest.raises(InvalidCall, match=named):
            await shell.run(**given)


async def test_an_edit_never_makes_a_file_too_large_to_read_again(shell, monkeypatch):
    for module in (files, tools):
        monkeypatch.setattr(module, "MAX_FILE", 10)
    await shell.write_file("a", "x" * 9 + "y")
    for edit in (lambda: shell.write_file("a", "é" * 6), lambda: shell.replace("a", "y", "zz")):
        with pytest.raises(ValueError, match="over the limit"):
            await edit()
    assert (await shell.read("a")).text == "x" * 9 + "y"
