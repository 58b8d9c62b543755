"""The mirror's own logic, which is the same on either database."""

import pytest

import ferrule
from ferrule.skills.library import mirror, shelf, stored


@pytest.fixture
def shared(tmp_path, monkeypatch):
    monkeypatch.setattr(shelf, "EDITS_S", 0)
    with ferrule.Runtime(home=tmp_path / "home", project=tmp_path) as runtime:
        own, db = shelf.Shelf(tmp_path / "machine", "default"), runtime.journal.db
        own._mirror = mirror.Mirror(db, own.root)
        own.prepare()
        yield own, db


def test_a_file_that_cannot_be_read_stops_no_reader_and_holds_up_no_machine(shared, monkeypatch, caplog):
    def refuse(path):
        raise PermissionError(13, "Permission denied", str(path))

    own, db = shared
    (own.custom / "a.md").write_text("A")
    with monkeypatch.context() as patch:
        patch.setattr(mirror, "read", refuse)
        own.refresh()
    assert "a.md" in caplog.text and stored.hold(db, "default", "another")
    stored.release(db, "default", "another", {})
    own.refresh()
    assert list(stored.digests(db, "default")) == ["custom/a.md"]


def test_a_path_too_long_for_the_database_stays_here_and_the_rest_is_shared(shared, monkeypatch, caplog):
    own, db = shared
    monkeypatch.setattr(mirror, "MAX_NAME_BYTES", len("custom/a.md"))
    with own.changing():
        (own.custom / "a.md").write_text("A")
        (own.custom / "ab.md").write_text("B")
    assert list(stored.digests(db, "default")) == ["custom/a.md"] and "ab.md' is not shared" in caplog.text
