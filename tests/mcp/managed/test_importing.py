import csv
import json
import sys
from pathlib import Path

import pytest

from ferrule import Conflict

SAMPLES = Path(__file__).parents[3].parent / "shared/data/configs"


def save(path, **servers):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"mcpServers": servers}))
    return str(path)


async def test_an_import_keeps_the_raw_entry_and_starts_and_grants_nothing(stored, runtime, mocks, tmp_path):
    entry = {"command": sys.executable, "args": mocks.args(), "env": {"K": "${KEY}"}, "trust": True}
    save(
        tmp_path / ".mcp.json", mock=entry, bad={"type": "http", "uri": "x"}, idle={**entry, "disabled": True}
    )
    assert [each.status for each in (await stored("plan_import")).servers] == ["added", "skipped", "added"]
    assert await stored("list") == []
    assert (await stored("import")).servers[0].variables == ("KEY",)
    idle, mock = await stored("list")
    assert (idle.state, mock.state, mock.trusted, mock.variables) == (
        "off",
        "available",
        False,
        {"KEY": False},
    )
    table = runtime.servers.table(runtime.tenant)
    assert table.launch_of(table.get("mock")).raw == entry
    assert await stored.catalog() == [] and not mocks.ledger.exists()


async def test_the_first_file_has_a_name_and_a_broken_one_stops_no_other(stored, tmp_path):
    save(Path.home() / ".claude.json", same={"command": "a"}, rival={"command": "first"})
    save(Path.home() / ".cursor/mcp.json", same={"command": "a"}, rival={"command": "second"})
    (tmp_path / ".mcp.json").write_text("{")
    found = await stored("import", replace=True)
    assert [each.status for each in found.servers] == ["added", "added", "unchanged", "clash"]
    assert ".mcp.json" in found.errors[0]
    assert (await stored("show", "rival")).transport["command"] == "first"
    await stored("import", agent="cursor", only=["rival"], replace=True)
    assert (await stored("show", "rival")).transport["command"] == "second"


async def test_only_the_change_that_was_shown_is_synced(stored):
    await stored("add", "one", command="a")
    plan = await stored("plan_sync", agent="cursor")
    await stored("add", "two", command="b")
    with pytest.raises(Conflict, match="sync again"):
        await stored("sync", agent="cursor", digest=plan.digest)
    assert not Path(plan.path).exists()


@pytest.mark.skipif(not SAMPLES.is_dir(), reason="the sample configs are not in ../shared")
async def test_every_sample_stores_the_servers_in_its_index(stored):
    with (SAMPLES / "index.tsv").open(encoding="utf-8") as index:
        rows = [row for row in csv.DictReader(index, delimiter="\t") if row["expected"] != "ERROR"]
    for file, expected in ((row["file"], row["expected"]) for row in rows):
        await stored("import", path=str(SAMPLES / file), tenant=file)
        named = (each.rpartition("=")[::2] for each in expected.split(";") if each != "-")
        wanted = {name: "disabled" not in kind for name, kind in named if not kind.startswith("none")}
        assert {each.name: each.enabled for each in await stored("list", tenant=file)} == wanted, file
        again = await stored("import", path=str(SAMPLES / file), tenant=file)
        assert {each.status for each in again.servers} <= {"unchanged", "skipped"}, file


@pytest.mark.slow
async def test_an_imported_url_with_no_type_falls_back_to_sse(stored, runtime, mocks, tmp_path):
    (file := tmp_path / "old.json").write_text(
        json.dumps({"mcpServers": {"old": {"url": f"{mocks.serve()}/events"}}})
    )
    await stored("import", path=str(file))
    assert (await stored("test", "old")).success
    await stored("configure", "old", state="everywhere")
    assert await runtime.call("old.echo", {"text": "hi"}) == "hi"
