import pytest

from ferrule.skills.library import backends
from ferrule.skills.library.library import Library
from ferrule.store.home import find_home


@pytest.fixture(autouse=True)
def user_home(tmp_path, monkeypatch):
    (home := tmp_path / "user").mkdir()
    monkeypatch.setenv("HOME", str(home))
    for name in ("CODEX_HOME", "CLAUDE_CONFIG_DIR", "XDG_CONFIG_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(backends, "CODEX_SYSTEM", home / "system")
    return home


@pytest.fixture
def library(tmp_path):
    return Library(find_home(), project=tmp_path)


@pytest.fixture
def admin(runtime):
    return lambda operation, /, **arguments: runtime.admin(f"skills.{operation}", **arguments)
