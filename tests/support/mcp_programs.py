"""Other people's MCP programs, installed on first use into `.cache/mcp`, which git ignores."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from filelock import FileLock

CACHE = Path(__file__).parents[2] / ".cache" / "mcp"
QUIET = {"DO_NOT_TRACK": "1", "NO_UPDATE_NOTIFIER": "1", "npm_config_update_notifier": "false"}
NODE_MAJOR = 22


class NoNode(Exception):
    pass


def _installed(name, install):
    folder = CACHE / name
    CACHE.mkdir(parents=True, exist_ok=True)
    with FileLock(CACHE / f"{name}.lock"):
        if not (folder / ".installed").exists():
            shutil.rmtree(folder, ignore_errors=True)
            install(folder)
            (folder / ".installed").touch()
    return folder


def _run(*command, env=None):
    subprocess.run(list(map(str, command)), check=True, env=env or os.environ | QUIET, stdout=sys.stderr)


def node_environment():
    """With the machine's Node on the PATH if it is new enough, and otherwise conda-forge's."""
    if shutil.which("node") and shutil.which("npm"):
        version = subprocess.run(["node", "--version"], capture_output=True, text=True).stdout
        if int(version.lstrip("v").partition(".")[0]) >= NODE_MAJOR:
            return os.environ | QUIET
    if not shutil.which("micromamba"):
        raise NoNode(f"this needs Node {NODE_MAJOR} or later, or micromamba to install it")
    create = ("micromamba", "create", "--quiet", "--yes", "--override-channels", "--channel", "conda-forge")
    folder = _installed("node", lambda at: _run(*create, "--prefix", at, f"nodejs={NODE_MAJOR}"))
    return os.environ | QUIET | {"PATH": f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}"}


def from_npm(package, version, program):
    env = node_environment()
    install = (
        "npm",
        "install",
        "--no-audit",
        "--no-fund",
        "--no-package-lock",
        "--ignore-scripts",
        "--prefix",
    )
    folder = _installed(
        f"{program}-{version}", lambda at: _run(*install, at, f"{package}@{version}", env=env)
    )
    return folder / "node_modules" / ".bin" / program


def from_pypi(package, version):
    uv = Path(sys.executable).with_name("uv")

    def install(folder):
        _run(uv, "venv", "--quiet", "--python", sys.executable, folder)
        _run(uv, "pip", "install", "--quiet", "--python", folder / "bin" / "python", f"{package}=={version}")

    return _installed(f"{package}-{version}", install) / "bin" / package
