import random
import subprocess

import pytest

from ferrule.skills.command_lines import fits, only_looks, words_of


def passes(pattern, line):
    return (words := words_of(line)) is not None and fits(pattern, words)


@pytest.mark.parametrize("pattern", ["git:*", "git add *", "git add:*"])
def test_a_pattern_lets_through_one_plain_command_only(pattern):
    for line in ("git add", " git  add . \n", "git add 'a; $(b) | c' \"d > e\" f\\;g", "git add a#b *.py"):
        assert passes(pattern, line), line
    tails = [
        "; rm x",
        " && rm x",
        " & rm x",
        " | rm x",
        " > x",
        " < x",
        " 2>x",
        " <(rm x)",
        "\nrm x",
        "\rrm x",
    ]
    tails += [" $(rm x)", " `rm x`", ' "$(rm x)"', ' "`rm x`"', " $X", " #'\nrm x #'", " 'a", " \\\nrm x"]
    others = ["gitk", "X=1 git add", "'git add' .", "rm git add", "(git add)", ""]
    for line in [*(f"git add .{tail}" for tail in tails), *others]:
        assert not passes(pattern, line), line


def test_a_pattern_goes_by_whole_words():
    assert passes("git status", "git status") and not passes("git status", "git status -s")
    assert not passes("git add *", "git address") and not passes("git add *", "git push")
    assert passes("npm run test:*", "npm run test:unit") and passes("git * main", "git push origin main")


def test_a_search_that_acts_is_no_search():
    assert only_looks("find . -name '*.py'", ["find"]) and only_looks("grep a *.py", ["grep"])
    for line in ("find . -exec rm x \\;", "find . '-delete'", "find . -{delete,}", "rg --pre=rm a", "cat x"):
        assert not only_looks(line, ["find", "rg"]), line


def test_bash_reads_whatever_is_accepted_as_one_command_with_as_many_words(tmp_path):
    chance, pieces = random.Random(5), [*"ab \t'\"\\#;$`|&<>()\n!=", "''", '""', " ", "a"]
    lines = ("count " + "".join(chance.choices(pieces, k=chance.randint(1, 8))) for _ in range(20_000))
    accepted = [line for line in lines if words_of(line)]
    program = 'count() { echo $#; }; while IFS= read -rd "" line; do eval "$line"; done'
    given = "".join(f"{line}\0" for line in accepted)
    ran = subprocess.run(["bash", "-c", program], input=given, capture_output=True, text=True, cwd=tmp_path)
    assert len(accepted) > 1000 and not ran.stderr
    assert ran.stdout.split() == [str(len(words_of(line)) - 1) for line in accepted]
