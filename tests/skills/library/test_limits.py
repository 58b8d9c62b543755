import pytest

from ferrule import ConfigError
from ferrule.skills import front_matter, skill_file
from ferrule.skills.library import contents

HEAD = "---\nname: a\ndescription: A.\n---\n"


def text_of(folder, size):
    (folder / "SKILL.md").write_text(HEAD.ljust(size, "x"))


def head_of(folder, size):
    (folder / "SKILL.md").write_text(f"---\n{'description: '.ljust(size - 1, 'x')}\n---\n")


def name_of(folder, size):
    (folder / "SKILL.md").write_text(f"---\nname: {'a' * size}\n---\n")


def files(folder, count):
    for number in range(count):
        (folder / str(number)).touch()


def bytes_beside(folder, size):
    with (folder / "data").open("wb") as file:
        file.truncate(size)


def folders(folder, depth):
    folder.joinpath(*"d" * (depth - 1)).mkdir(parents=True)


def path_of(folder, size):
    (inner := folder.joinpath(*["d" * 199] * 5)).mkdir(parents=True)
    (inner / ("f" * (size - 1000))).touch()


@pytest.mark.parametrize(
    ("make", "limit", "named"),
    [
        (text_of, skill_file.MAX_BYTES, "limit"),
        (head_of, front_matter.MAX_CHARACTERS, "65,536 characters"),
        (name_of, skill_file.MAX_NAME_BYTES, "200 bytes"),
        (files, contents.MAX_FILES, "2,000 files"),
        (bytes_beside, contents.MAX_BYTES, "50 MiB"),
        (folders, contents.MAX_DEPTH, "20 folders"),
        (path_of, contents.MAX_PATH_BYTES, "1,024 bytes"),
    ],
)
def test_a_skill_at_a_limit_is_taken_and_one_over_it_is_refused(tmp_path, make, limit, named):
    def taken(size):
        (folder := tmp_path / str(size)).mkdir()
        (folder / "SKILL.md").write_text(HEAD)
        make(folder, size)
        return contents.files_of(skill_file.read_skill(folder))

    assert "SKILL.md" in taken(limit)
    with pytest.raises(ConfigError, match=named):
        taken(limit + 1)


@pytest.mark.parametrize(("around", "kind"), [(9, list), (10, str)])
def test_an_alias_counts_towards_the_depth_of_front_matter(around, kind):
    head = f"a: &a {'[' * 10}x{']' * 10}\nb: {'[' * around}*a{']' * around}\n"
    assert isinstance(front_matter.parse(head).values["b"], kind)
