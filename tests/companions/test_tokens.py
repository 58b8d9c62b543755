import random
import time

import pytest

import ferrule
from ferrule import ConfigError, Conflict, Denied, InvalidCall, NotFound
from tests.support.commands import Commands
from tests.support.skills import write_skill
from tests.support.stored import stored_bytes


async def make(runtime, **chosen):
    made = await runtime.admin("tokens.create", **chosen)
    return made, runtime.access(runtime.authenticate(made.token))


async def test_a_token_is_shown_once_and_is_nowhere_in_the_home(runtime):
    _, boss = await make(runtime, scopes=["admin"])
    made, again = [await boss.call("admin.tokens.create", key="k") for _ in "ab"]
    assert (again.id, again.token) == (made.id, None) and made.token not in repr(made)
    stored = stored_bytes(runtime) + b"".join(
        path.read_bytes() for path in runtime.home.rglob("*") if path.is_file()
    )
    assert made.id.encode() in stored and made.token.rpartition("_")[2].encode() not in stored
    assert not any("sealed" in (row[0] or "") for row in runtime.journal.db.read("SELECT result FROM calls"))


async def test_a_token_with_any_character_changed_is_refused(runtime):
    made, access = await make(runtime)
    dice = random.Random(8)
    for token in (made.token, access.mint()):
        spoilt = (
            token[:at] + dice.choice([*{*"0aZ_.é"} - {token[at]}]) + token[at + 1 :]
            for at in range(len(token))
        )
        for bad in (*spoilt, "", token[:-1], token + "0", token * 200, "\ud800", "fer_\x00"):
            with pytest.raises(Denied, match="not valid"):
                runtime.authenticate(bad)


async def test_revoking_in_another_runtime_ends_a_token_and_all_derived_from_it_at_once(runtime):
    made, access = await make(runtime)
    child = access.mint()
    grandchild = runtime.access(runtime.authenticate(child)).mint()
    with ferrule.Runtime() as other:
        assert other.authenticate(grandchild).token.startswith(made.id)
        await other.admin("tokens.revoke", id=made.id)
    for token in (made.token, child, grandchild):
        with pytest.raises(Denied, match="revoked"):
            runtime.authenticate(token)
    assert await runtime.admin("tokens.list") == []


async def test_nothing_made_with_a_token_outlives_it(runtime, monkeypatch):
    made, boss = await make(runtime, scopes=["admin"], expires="1m")
    tokens = [made.token, boss.mint(ttl_s=3600), (await boss.call("admin.tokens.create")).token]
    later = time.time() + 61
    monkeypatch.setattr(time, "time", lambda: later)
    for token in tokens:
        with pytest.raises(Denied, match="expired"):
            runtime.authenticate(token)


async def test_a_derived_token_only_narrows(runtime):
    dice, names = random.Random(8), [f"{a}.{b}" for a in "abc" for b in "xyz"]
    for _ in range(10):
        _, access = await make(runtime, scopes=dice.choice([["admin"], ["a.*", "*.x"]]))
        for depth in range(8):
            tools = dice.choice([None, dice.sample(["*", "a.*", "b.*", "*.x", "c.z"], 3)])
            parent, child = (
                access.principal,
                runtime.authenticate(access.mint(tools=tools, agent=f"a{depth}")),
            )
            assert set(filter(child.covers, names)) <= set(filter(parent.covers, names))
            assert child.scopes <= parent.scopes - {"admin"} and not child.person
            assert child.chain == (*parent.chain, f"a{depth}")
            access = runtime.access(child)
        with pytest.raises(Denied, match="8 times"):
            access.mint()
    assert not runtime.authenticate((await make(runtime))[1].mint(tools=[])).covers("a.x")


@pytest.mark.parametrize(
    ("chosen", "error", "said"),
    [
        ({"scopes": ["amdin"]}, InvalidCall, "did you mean admin"),
        ({"scopes": [" "]}, InvalidCall, "empty"),
        ({"scopes": ["admin", "shop.*"]}, InvalidCall, "cannot be narrowed"),
        ({"expires": "soon"}, ConfigError, "length of time"),
        ({"expires": 0}, InvalidCall, "more than 0"),
        ({"expires": "36526d"}, ConfigError, "at most 100 years"),
        ({"companion": "ada"}, NotFound, "ferrule companions create ada"),
        ({"tenant": " "}, InvalidCall, "a tenant"),
    ],
)
async def test_a_mistake_makes_no_token(runtime, chosen, error, said):
    with pytest.raises(error, match=said):
        await runtime.admin("tokens.create", **chosen)
    assert runtime.journal.db.read("SELECT id FROM tokens") == []


async def test_a_companion_that_is_removed_leaves_nothing_to_its_namesake(runtime, tmp_path):
    ada = await runtime.admin("companions.create", name="ada", model="openai/gpt-5", knowledge=["docs"])
    with pytest.raises(Conflict, match="already"):
        await runtime.admin("companions.create", name="ada")
    changed = await runtime.admin("companions.update", name="ada", instructions="Be brief.", model="")
    assert (changed.instructions, changed.model, changed.knowledge) == ("Be brief.", None, ("docs",))
    write_skill(tmp_path / ada.skills_folder, "private")
    await runtime.admin("sessions.create", id="s", companion="ada")
    made, _ = await make(runtime, session="s")
    gone = await runtime.admin("companions.remove", name="ada")
    assert (tmp_path / gone.skills_folder / "private").is_dir()
    await runtime.admin("companions.create", name="ada")
    with pytest.raises(Denied, match="revoked"):
        runtime.authenticate(made.token)
    assert await runtime.admin("sessions.list") == []
    assert "private" not in [each.name for each in await (await make(runtime, companion="ada"))[1].skills()]


@pytest.mark.slow
def test_the_commands_keep_tenants_apart(tmp_path, runtime):
    run, acme = Commands(tmp_path), ("--tenant", "acme")
    (tmp_path / "told.md").write_bytes("\ufeffBe brief.\r\nSay café.\r\n".encode())
    run("companions", "create", "ada", "--instructions-file", "told.md", *acme)
    assert run.json("companions", "show", "ada", *acme)["instructions"] == "Be brief.\nSay café."
    assert "no companion ada" in run("token", "create", "--companion", "ada", status=2).err
    token = run("token", "create", "--companion", "ada", *acme).out.strip()
    assert runtime.authenticate(token).companion == "ada"
    [listed] = run.json(*acme, "token", "list")
    assert "token" not in listed and run.json("token", "list") == []
    assert run.json("token", "revoke", token, *acme) == listed | {"status": "revoked"}
    assert token.encode() not in stored_bytes(runtime)
    assert [each["name"] for each in run.json("tenants", "list")] == ["acme", "default"]
