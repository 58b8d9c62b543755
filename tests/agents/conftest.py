from dataclasses import replace

import pytest

from ferrule import sandbox


@pytest.fixture(autouse=True)
def _in_a_runtime(runtime):
    """Every agent here meets a real gate and journal."""


@pytest.fixture(params=["cpython", pytest.param("monty", marks=pytest.mark.slow)])
def executor(request, monkeypatch):
    """Runs a test once on each executor. Every test whose model writes code uses it."""
    if request.param == "cpython" and not sandbox.jail_status().available:
        pytest.skip(sandbox.jail_status().detail)
    open_sandbox = sandbox.open_sandbox
    monkeypatch.setattr(
        sandbox, "open_sandbox", lambda spec, host: open_sandbox(replace(spec, executor=request.param), host)
    )
    return request.param
