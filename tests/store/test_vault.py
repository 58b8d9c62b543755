"""The secret key, and its rotation."""

import pytest
from pydantic import SecretStr

import ferrule
from ferrule.companions import derived
from ferrule.core.principal import Principal
from ferrule.mcp.accounts import Account
from ferrule.services import credentials
from ferrule.store import keyring, vault
from tests.support.payroll import ONCE_EACH, ledger, month, waiting
from tests.support.stored import stored_bytes

OLD, NEW = "old-" + "k" * 32, "new-" + "k" * 32


@pytest.fixture
def keyed(monkeypatch, tmp_path):
    def open_with(*keys):
        monkeypatch.setenv("FERRULE_SECRET_KEY", ",".join(keys))
        return ferrule.Runtime(project=tmp_path)

    monkeypatch.setattr(vault, "FRESH_S", 0)
    return open_with


def token_of(runtime):
    return derived.mint(runtime.journal.vault, Principal(), ttl_s=600, tools=None, agent="", run="")


async def test_a_waiting_run_and_all_that_is_stored_outlive_a_rotation(keyed, tmp_path):
    async with keyed(OLD) as before:
        asked, token = await waiting(before), token_of(before)
        await before.admin("credentials.set", name="bank", value=SecretStr("hunter2-hunter2"))
        await Account(before.journal, "default").compare_and_set("k", None, "first", None)
    async with keyed(NEW, OLD) as running, keyed(NEW, OLD) as rotating:
        sealed = running.journal.vault.seal(b"x")
        await rotating.journal.vault.rotate(600)
        assert running.journal.vault.seal(b"x") == rotating.journal.vault.seal(b"x") != sealed
    keyed(NEW, OLD).close()  # a process that still lists the old key does not bring it back
    with pytest.raises(ferrule.ConfigError, match="not the key of this database"):
        keyed(OLD)
    async with keyed(NEW) as after:
        assert derived.read(after.journal.vault, token, "rest")
        assert credentials.read(after.journal, "default", "bank") == "hunter2-hunter2"
        assert await Account(after.journal, "default").compare_and_set("k", "first", "second", None)
        await after.approve(asked.id)
        assert await month(after) == "paid"
        assert NEW.encode() not in stored_bytes(after)
    assert ledger(tmp_path) == ONCE_EACH


async def test_the_old_key_and_an_old_copy_open_nothing_new_and_forge_nothing_after_a_leak(keyed):
    async with keyed(OLD) as runtime:
        stored, token = keyring.by_opener(runtime.journal.db.read(keyring.SELECT)), token_of(runtime)
    (stolen,) = keyring.opened(stored, [keyring.Key(OLD)])
    async with keyed(NEW, OLD) as runtime:
        assert stolen.key.unseal(runtime.journal.vault.seal(b"x")) == b"x"
        await runtime.journal.vault.rotate(0)
        assert stolen.key.unseal(runtime.journal.vault.seal(b"x")) is None
        assert derived.read(runtime.journal.vault, token, "rest") is None
        assert derived.read(runtime.journal.vault, token_of(runtime), "rest")
    async with keyed(OLD, NEW) as runtime:
        with pytest.raises(ferrule.ConfigError, match="retired"):
            await runtime.journal.vault.rotate(0)


@pytest.mark.sqlite
async def test_a_homes_own_key_is_rotated_under_a_running_process_and_then_handed_over(keyed):
    async with keyed() as running, keyed() as rotating:
        first = running.journal.vault.seal(b"first")
        old = (running.home / "secret.key").read_text()
        await rotating.journal.vault.rotate(600)
        assert (running.home / "secret.key").read_text() != old
        assert running.journal.vault.unseal(rotating.journal.vault.seal(b"second")) == b"second"
    async with keyed(NEW) as runtime:
        assert runtime.journal.vault.unseal(first) == b"first"
    for keys in ([], [OLD]):
        with pytest.raises(ferrule.ConfigError, match="FERRULE_SECRET_KEY"):
            keyed(*keys)


@pytest.mark.parametrize("saved", ["{}\r\n", "\ufeff{}", " {} , "])
def test_a_key_as_it_is_pasted_is_the_same_key(keyed, saved):
    keyed(OLD).close()
    keyed(saved.format(OLD)).close()


def test_a_short_key_is_refused_and_not_shown(keyed):
    with pytest.raises(ferrule.ConfigError, match="at least 32") as raised:
        keyed("hunter2")
    assert "hunter2" not in str(raised.value)


@pytest.mark.cluster
def test_a_shared_database_needs_the_one_key(database_url, keyed):
    with pytest.raises(ferrule.ConfigError, match="a shared database needs FERRULE_SECRET_KEY"):
        keyed()
    keyed(OLD).close()
    with pytest.raises(ferrule.ConfigError, match="not the key of this database"):
        keyed(NEW)


async def test_a_process_whose_key_is_retired_goes_on_recording_and_says_so_once(keyed, caplog):
    async with keyed(OLD) as left_behind, keyed(NEW, OLD) as rotating:
        sealed = left_behind.journal.vault.seal(b"x")
        await rotating.journal.vault.rotate(0)
        assert [left_behind.journal.vault.seal(b"x") for _ in range(2)] == [sealed] * 2
    assert caplog.text.count("has been retired; restart this process") == 1
