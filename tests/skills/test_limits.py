import zipfile
from pathlib import Path

import pytest

from ferrule import ConfigError, InvalidCall
from ferrule.skills import scanning, scripts
from ferrule.skills.library import archives


@pytest.mark.parametrize(
    ("name", "limit", "entries"),
    [
        ("MAX_ENTRIES", 5, lambda count: {str(number): "" for number in range(count)}),
        ("MAX_BYTES", 5000, lambda size: {"a": "x" * size}),
        ("MAX_DEPTH", archives.MAX_DEPTH, lambda depth: {"d/" * depth + "a": ""}),
    ],
)
def test_a_zip_over_a_limit_writes_nothing(tmp_path, monkeypatch, name, limit, entries):
    def unpack(size):
        with zipfile.ZipFile(archive := tmp_path / f"{size}.zip", "w", zipfile.ZIP_DEFLATED) as made:
            for path, text in entries(size).items():
                made.writestr(path, text)
        archives.unpack(archive, tmp_path / str(size), "it")

    monkeypatch.setattr(archives, name, limit)
    unpack(limit)
    with pytest.raises(ConfigError, match="limit"):
        unpack(limit + 1)
    assert (tmp_path / str(limit)).exists() and not (tmp_path / str(limit + 1)).exists()


def test_the_depth_and_breadth_of_a_search(tmp_path, monkeypatch):
    for name, depth in (("near", scanning.MAX_DEPTH), ("far", scanning.MAX_DEPTH + 1)):
        (folder := tmp_path.joinpath("in", *"d" * (depth - 1), name)).mkdir(parents=True)
        (folder / "SKILL.md").write_text("Do it.")
    for most, problems in ((scanning.MAX_DEPTH, 0), (scanning.MAX_DEPTH - 1, 1)):
        monkeypatch.setattr(scanning, "MAX_FOLDERS", most)
        scan = scanning.scan_folder(tmp_path / "in")
        assert ([each.name for each in scan.skills], len(scan.problems)) == (["near"][problems:], problems)


def test_a_scripts_arguments():
    assert scripts.command_for(Path("a.py"), None, ["x" * (scripts.MAX_ARGUMENTS - 1)])
    with pytest.raises(InvalidCall, match="100,000 bytes"):
        scripts.command_for(Path("a.py"), None, ["x" * scripts.MAX_ARGUMENTS])
