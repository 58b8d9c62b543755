import os

import pytest

import ferrule


@pytest.fixture(autouse=True)
def _isolated(tmp_path_factory, monkeypatch):
    """No test sees the user's home, project, model or keys."""
    for name in list(os.environ):
        if name.startswith(("FERRULE_", "OPENAI_", "ANTHROPIC_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("FERRULE_HOME", str(tmp_path_factory.mktemp("home")))


@pytest.fixture
def runtime(tmp_path):
    """The current runtime, on the test's own home, with `tmp_path` as its project."""
    with ferrule.Runtime(project=tmp_path) as opened:
        yield opened
