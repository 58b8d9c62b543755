"""What any released version stored opens whole, and its unfinished runs carry on."""

import json
import zipfile

import pytest

import ferrule
from ferrule.services import credentials
from tests.promises.storing import ENVIRONMENT, HOMES, call, opened, result
from tests.support.commands import Commands
from tests.support.keys import SECRET_KEY
from tests.support.shops import soon

pytestmark = pytest.mark.sqlite


class Stored:
    def __init__(self, archive, folder):
        with zipfile.ZipFile(archive) as packed:
            packed.extractall(folder)
        facts = json.loads((folder / "answers.json").read_text())
        self.folder, self.tokens, self.answers = folder, facts["tokens"], facts["answers"]
        self._earlier = self._ledger()

    def _ledger(self):
        return (self.folder / "project" / "ledger").read_text().splitlines()

    def effects(self):
        """Since it was stored."""
        return self._ledger()[len(self._earlier) :]

    def answers_as_it_did(self, served):
        clients = {who: served.http(token) for who, token in self.tokens.items()}
        for who, name, arguments, then in self.answers:
            assert _as_much_as(then, result(clients[who], name, **arguments)) == then, name
        assert clients["revoked"].get("/v1/tools").status_code == 401


def _as_much_as(then, now):
    """A later version may say more."""
    if isinstance(then, dict) and isinstance(now, dict):
        return {key: _as_much_as(then[key], now[key]) for key in then if key in now}
    if isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        return list(map(_as_much_as, then, now))
    return now


@pytest.fixture(params=sorted(HOMES.glob("*.zip")), ids=lambda path: path.stem)
def stored(request, tmp_path, monkeypatch):
    for name, value in ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    return Stored(request.param, tmp_path)


def carries_on(stored, served):
    client, admin = (served.http(stored.tokens[who]) for who in ("client", "admin"))
    turns = served.model.call_count
    assert result(client, "shop.handle", "settled", request="Refund A-1.")[0] == "A-1"
    assert call(client, "shop.unlock", "secret", code="another")["code"] == "conflict"
    for each in result(admin, "admin.approvals.list"):
        if each["kind"] == "unknown":
            result(admin, "admin.approvals.resolve", id=each["id"], outcome="done", result="parcel 9")
        else:
            result(admin, "admin.approvals.approve", id=each["id"])

    def outcome(name, key, **arguments):
        soon(lambda: call(client, name, key, **arguments).get("status") != "waiting")
        return result(client, name, key, **arguments)

    both = outcome("shop.handle", "waiting", request="Refund both.")
    assert both == ["A-1", "A-2", "Teekanne für 茶", "Write back"]
    assert outcome("shop.dispatch", "cut-off", order_id="A-3") == "parcel 9"
    assert outcome("shop.unlock", "secret", code="4711-alpha") is None
    assert sorted(stored.effects()) == ["refunded A-2", "unlocked with 4711-alpha"]
    assert served.model.call_count == turns + 1


def test_this_version_has_stored_a_home():
    assert (HOMES / f"{ferrule.__version__}.zip").exists(), "run `make promises`"


def test_it_answers_as_it_did(stored):
    with opened(stored.folder) as served:
        stored.answers_as_it_did(served)
        assert credentials.read(served.runtime.journal, "default", "post") == "credential-of-the-post"


def test_its_runs_and_chats_carry_on_and_repeat_nothing(stored):
    with opened(stored.folder) as served:
        carries_on(stored, served)
        served.admin("chats.send", companion="clerk", text="Again.", session="first")
        last = soon(lambda: served.admin("chats.show", companion="clerk", session="first").turns[-1].replies)
        assert list(last) == ["You have written 2 times."]


@pytest.mark.slow
def test_its_backup_restores_and_its_recording_replays(stored):
    command = Commands(stored.folder / "project")
    command.env["FERRULE_HOME"] = str(stored.folder / "restored")
    command("restore", "../backup.zip", "--nothing-ran-since")
    assert command.json("replay", "../recording.json")["same"]
    with opened(stored.folder, "restored") as served:
        stored.answers_as_it_did(served)
        carries_on(stored, served)


@pytest.mark.cluster
def test_it_moves_to_postgresql(stored, postgres, monkeypatch):
    url = postgres.new_database()
    monkeypatch.setenv("FERRULE_SECRET_KEY", SECRET_KEY)
    command = Commands(stored.folder / "project")
    command.env["FERRULE_HOME"] = str(stored.folder / "home")
    command("migrate", "--to", url)
    monkeypatch.setenv("FERRULE_DATABASE_URL", url)
    with opened(stored.folder) as served:
        stored.answers_as_it_did(served)
        carries_on(stored, served)
