import pytest

from ferrule.tools.shell.grep import MAX_COMMAND, search_in
from tests.fuzz.grep import matches


@pytest.mark.parametrize(
    ("files", "command", "stdout", "expected"),
    [
        ({"a": "1:x\n", "b": "", "1": "x\n"}, "grep -nh x a b", "1:1:x\n", None),
        ({"1": "2:x\nx\n"}, "grep -nH x 1", "1:1:2:x\n1:2:x\n", [("1", 1), ("1", 2)]),
        ({"a": "1:x\n", "a:1": "x\n"}, "grep -rn x", "a:1:1:x\n", None),
        ({"a:1": "x\n"}, "grep -rn x", "a:1:1:x\n", [("a:1", 1)]),
        ({"a": "x\n"}, "grep -nh x a", "1:x\n", [("a", 1)]),
        ({"a": "x\n"}, "grep -rn x sub | tail -c 6", "a:1:x\n", None),
        ({"a": "x\n"}, "grep -n x a | head old.log", "1:x\n", None),
        ({"a": "x\n"}, "grep -n x a | head -n 5 | tail -n +1", "1:x\n", [("a", 1)]),
    ],
)
def test_a_line_that_could_be_another_files_gives_no_match(tmp_path, files, command, stdout, expected):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    found = matches(tmp_path, command, stdout)
    assert (found and [(each.path, each.start) for each in found]) == expected


def test_a_command_over_the_limit_is_not_analysed():
    assert search_in("grep -n ".ljust(MAX_COMMAND, "x"))
    assert not search_in("grep -n ".ljust(MAX_COMMAND + 1, "x"))
