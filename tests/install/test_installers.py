"""Nothing is pinned here, as it is not for a user."""

import shutil

import pytest

from tests.support.installs import PYTHONS

pytestmark = [pytest.mark.install, pytest.mark.timeout(900)]

MAX_PACKAGES = 55


@pytest.mark.parametrize("version", PYTHONS)
@pytest.mark.parametrize("installer", ["pip", "uv tool"])
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_a_base_install_is_small_and_runs_the_example(install, built, wheel, source, installer, version):
    ferrule = install(
        installer, version, wheel if source == "wheel" else f"git+{(built / 'source').as_uri()}"
    )
    assert len(ferrule.packages()) <= MAX_PACKAGES
    ferrule("init")
    example = ferrule.finish(ferrule.start("main.py", program=ferrule.python))
    assert "We have refunded $42.00" in example.out
    (waits,) = ferrule.json("approvals")
    ferrule("approve", waits["id"])
    assert ferrule.json("resume", "ticket-3")["result"]["refunded"] == "249.00"
    assert f"approval {waits['id']}: approved" in ferrule("show", "ticket-3").out
    findings = {each["name"]: each for each in ferrule.json("doctor")}
    assert findings["python"]["detail"].startswith(version)
    if version == PYTHONS[-1]:
        ferrule.env["OTEL_ENABLED"] = "true"
        ferrule.follow_advice("otel", "runs")
        assert "opentelemetry-sdk" in ferrule.packages()


def test_the_advice_keeps_what_a_uv_tool_already_has(install, wheel):
    ferrule = install("uv tool", PYTHONS[-1], f"{wheel}[notify]", "--with", "six>=1.16")
    before = ferrule.packages()
    ferrule.follow_advice("mcp", "serve", "--stdio")
    assert ferrule.packages() >= before | {"apprise", "six", "mcp"}
    assert ferrule.json("doctor")[0]["detail"].startswith(PYTHONS[-1])


def test_the_advice_keeps_an_editable_install_editable(install, built):
    ferrule = install("uv pip", PYTHONS[0], "-e", built / "source")
    ferrule.follow_advice("mcp", "serve", "--stdio")
    where = ferrule.start("-c", "import mcp, ferrule; print(ferrule.__file__)", program=ferrule.python)
    assert ferrule.finish(where).out.startswith(str(built / "source"))


def test_the_advice_works_when_the_wheel_is_gone(install, wheel, tmp_path):
    ferrule = install("uv tool", PYTHONS[0], shutil.copy(wheel, tmp_path))
    (tmp_path / wheel.name).unlink()
    ferrule.follow_advice("server", "serve")
    assert {"mcp", "uvloop", "apprise"} <= ferrule.packages()
