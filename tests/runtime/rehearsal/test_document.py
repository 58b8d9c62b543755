"""An exported recording holds all that a replay needs, no secret, and nothing that is trusted on reading."""

import base64
import codecs
import json
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pydantic import SecretStr

import ferrule
from ferrule import Agent, ConfigError, FakeLLMClient, tool
from ferrule.core import secrets
from ferrule.runtime.rehearsal import document
from ferrule.testing import assert_replays

KEY = 'hunter2-"é\\-4f9a1c'


class Vault(Agent):
    def __init__(self, llm=None, folder=""):
        super().__init__(llm)
        self._folder = folder

    def login(self, password: SecretStr) -> dict:
        text = password.get_secret_value()
        return {"echo": text, text: text.encode() * 100}

    def fail(self, note: str) -> None:
        raise ValueError(f"refused {note}")

    @tool(effect="read")
    def load(self, path: Path) -> tuple[str, bytes]:
        return "é" * 100_000, bytes(range(256)) * 100

    def keep(self, text: str, content: bytes) -> None:
        pass

    @tool(effect="flow")
    def copy(self) -> int:
        text, content = self.load(Path(self._folder, "a.txt"))
        self.keep(text, content)
        return len(text) + len(content)

    async def handle(self) -> str:
        """Log in."""
        ...


@pytest.fixture
async def copied(runtime, tmp_path):
    await runtime.run(Vault(folder=tmp_path).copy, run_id="r")
    return await ferrule.export("r", tmp_path / "recordings" / "r.json")


@pytest.fixture
async def small(runtime, tmp_path):
    await runtime.run(Vault(FakeLLMClient(["self.keep('é', b'x')\nreturn_result('ok')"])).handle, run_id="r")
    return await ferrule.export("r", tmp_path / "r.json")


async def test_a_secret_is_in_no_part_of_the_file_and_the_file_still_replays(runtime, tmp_path):
    code = [f"print(self.login({KEY!r})['echo'])", f"self.fail({KEY!r})", "return_result('ok')"]
    await runtime.run(Vault(FakeLLMClient(code)).handle, run_id="r")
    assert (await ferrule.replay("r", Vault)).same
    secrets._known.clear()  # as in the process that exports it later
    path = await ferrule.export("r", tmp_path / "r.json")
    text = path.read_text()
    assert not [word for word in ("hunter2", "4f9a1c", "sealed", "digest", "identity") if word in text]
    login = next(call for call in json.loads(text)["calls"] if call["name"] == "vault.login")
    assert base64.b64decode(login["result"][secrets.MASK]["v"]) == secrets.MASK.encode() * 100
    secrets._known.clear()
    assert_replays(path, Vault)


async def test_large_values_and_the_projects_paths_replay_in_another_checkout(copied, tmp_path_factory):
    elsewhere = tmp_path_factory.mktemp("checkout")
    assert str(copied.parents[1]) not in copied.read_text()
    assert "é" * 100_000 in copied.read_text()
    assert assert_replays(copied, Vault(folder=elsewhere), project=elsewhere).compared == 3
    with pytest.raises(AssertionError, match="other arguments"):
        assert_replays(copied, Vault(folder=elsewhere / "inner"), project=elsewhere)


async def test_exporting_twice_gives_the_same_bytes(copied, tmp_path):
    assert (await ferrule.export("r", tmp_path / "again.json")).read_bytes() == copied.read_bytes()


@pytest.mark.parametrize(
    "save",
    [
        lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-16"),
        lambda text: json.dumps(json.loads(text), sort_keys=True).encode(),
    ],
)
async def test_a_file_that_an_editor_saved_again_replays(small, save):
    small.write_bytes(save(small.read_text()))
    assert_replays(small, Vault)


def edited(path, change):
    data = json.loads(path.read_text())
    change(data)
    path.write_text(json.dumps(data))
    return path


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d.pop("format"), "is not a recording"),
        (lambda d: d.update(version=2), "version 2.*Upgrade"),
        (lambda d: d.update(version="1"), "version: Input should be a valid integer"),
        (lambda d: d.update(calls=[]), "calls: List should have at least 1"),
        (lambda d: d["calls"][1].pop("name"), r"calls\[1\].name: Field required"),
        (lambda d: d["calls"][1].update(parent=99), "the parent of call 2"),
        (lambda d: d["calls"].reverse(), "parent of call"),
        (lambda d: d["calls"][1].update(finish=d["calls"][0]["finish"]), "no other call's"),
        (lambda d: d["calls"][1].update(status="failed"), "has an error exactly when"),
        (lambda d: d["calls"][1].update(result={"$": "decimal", "v": "x"}), r"calls\[1\].result: malformed"),
        (lambda d: d["calls"][1].update(result={"$": "secret", "sealed": "x"}), "unknown kind of value"),
        (lambda d: d["calls"][1].update(result=float("nan")), "NaN is not a number"),
        (lambda d: d["calls"][1].update(state={"changes": [1]}), "each field's change"),
        (
            lambda d: d["calls"][1].update(result={"$": "value", "type": "ferrule.__main__:x", "fields": {}}),
            "not one of ferrule's value classes",
        ),
    ],
)
async def test_a_malformed_file_is_refused_with_the_place(copied, change, message):
    with pytest.raises(ConfigError, match=message):
        await ferrule.replay(edited(copied, change), Vault)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "r.json:1:1"),
        ('{\n"a": 1,,}', "r.json:2:8"),
        ("[" * 100_000, "nested too deeply"),
        ("[]", "not a rec"),
    ],
    ids=["empty", "comma", "deep", "list"],
)
async def test_text_that_is_no_recording_is_refused(tmp_path, text, message):
    (tmp_path / "r.json").write_text(text)
    with pytest.raises(ConfigError, match=message):
        await ferrule.replay(tmp_path / "r.json")


async def test_a_file_over_the_limit_is_neither_written_nor_read(copied, monkeypatch):
    before = copied.read_bytes()
    monkeypatch.setattr(document, "MAX_BYTES", 1000)
    with pytest.raises(ConfigError, match="larger than the limit of 1,000 bytes"):
        await ferrule.replay(copied, Vault)
    with pytest.raises(ferrule.LimitExceeded, match="the limit is 1,000"):
        await ferrule.export("r", copied)
    assert copied.read_bytes() == before


@pytest.mark.parametrize("named", ["outside", "module", "imported"])
async def test_a_file_may_name_only_the_projects_own_factory(
    copied, tmp_path, tmp_path_factory, monkeypatch, named
):
    monkeypatch.setattr(sys, "path", [*sys.path, str(outside := tmp_path_factory.mktemp("outside"))])
    marker, name = outside / "ran", f"stranger_{named}"
    (outside / f"{name}.py").write_text(f"def build():\n    open({str(marker)!r}, 'w').close()\n")
    (tmp_path / "inside.py").write_text(f"from {name} import build\n")
    factory = {
        "outside": {"module": name, "file": f"../{outside.name}/{name}.py"},
        "module": {"module": name},
        "imported": {"module": "inside", "file": "inside.py"},
    }[named]
    with pytest.raises(ConfigError, match="is not part of the project"):
        await ferrule.replay(edited(copied, lambda d: d["run"].update(factory=factory | {"name": "build"})))
    assert not marker.exists()
    assert (name in sys.modules) == (named == "imported")


def places(data):
    for key in list(data) if isinstance(data, dict) else range(len(data)) if isinstance(data, list) else ():
        yield data, key
        yield from places(data[key])


@settings(max_examples=200, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.integers(0, 10_000), st.sampled_from([None, -1, 1e300, "", "record", [], [[]], {}, {"$": []}]))
def test_any_damage_to_one_value_is_read_or_refused_plainly(small, where, value):
    data = json.loads(small.read_text())
    holder, key = (found := list(places(data)))[where % len(found)]
    holder[key] = value
    try:
        assert document.checked(data, "r.json") is data
    except ConfigError as error:
        assert str(error).startswith("r.json")
