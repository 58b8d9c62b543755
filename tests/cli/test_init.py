import tomllib
from pathlib import Path

import pytest

from ferrule.cli.init import FILES

ROOT = Path(__file__).parents[2]
SHOP = ROOT / "examples" / "shop"


@pytest.mark.slow
def test_the_starter_is_the_example_and_works_at_once(cli, tmp_path):
    cli("init", "new/shop")
    cli.folder = tmp_path / "new" / "shop"
    assert all((cli.folder / name).read_bytes() == (SHOP / name).read_bytes() for name in FILES)
    assert cli.json("call", "support.order", "--args", '{"order_id": "A-1001"}')["data"]["total"] == "18.50"
    assert cli.json("init")["files"] == []


def test_nothing_is_written_beside_a_file_that_would_be_overwritten(cli, tmp_path):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert "already has ferrule.toml" in cli("init", status=2).err
    assert "not a folder" in cli("init", "bank.py", status=2).err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_the_example_the_starter_and_the_wheel_list_the_same_files():
    build = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]
    packed = build["targets"]["wheel"]["force-include"]
    assert packed == {f"examples/shop/{name}": f"ferrule/cli/starter/{name}" for name in FILES}
    assert {path.name for path in SHOP.iterdir() if path.suffix in (".py", ".toml")} <= set(FILES)
