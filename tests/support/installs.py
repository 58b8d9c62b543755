"""Copies of ferrule as users install them, outside the checkout. Nothing here ever skips."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from filelock import FileLock

from tests.support.commands import Commands

ROOT = Path(__file__).parents[2]
UV = shutil.which("uv", path=Path(sys.executable).parent) or shutil.which("uv") or "uv"
PYTHONS = ("3.11", "3.13")


def run(*command, **options):
    ended = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert ended.returncode == 0, f"{command}\n{ended.stdout}\n{ended.stderr}"
    return ended.stdout


def interpreter(version):
    """One that uv finds, or pyenv has, or else conda-forge's, installed on first use into `.cache/`."""
    asked = [[UV, "python", "find", "--no-project", "--system", "--no-python-downloads", version]]
    if shutil.which("pyenv"):
        asked.append(["pyenv", "prefix", version])
    for command in asked:
        if (found := subprocess.run(command, capture_output=True, text=True)).returncode == 0:
            path = Path(found.stdout.strip())
            python = path / "bin" / "python" if path.is_dir() else path
            return run(python, "-c", "import sys; print(sys.executable)").strip()  # past any shim
    prefix = ROOT / ".cache" / f"python-{version}"
    prefix.parent.mkdir(exist_ok=True)
    with FileLock(f"{prefix}.lock"):
        if not (prefix / ".installed").exists():
            shutil.rmtree(prefix, ignore_errors=True)
            from_conda_forge(prefix, version)
            (prefix / ".installed").touch()
    return prefix / "bin" / "python"


def from_conda_forge(prefix, version):
    assert shutil.which("micromamba"), f"this needs a Python {version}, or micromamba to install one"
    channel = ("--override-channels", "--channel", "conda-forge")
    run("micromamba", "create", "--quiet", "--yes", "--prefix", prefix, *channel, f"python={version}")
    return prefix / "bin" / "python"


def build(folder):
    """The working tree as a repository in `source`, and in `dist` its sdist and a wheel built from that."""
    source = folder / "source"
    names = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in filter(lambda name: (ROOT / name).is_file(), names.split("\0")):
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, source / name)
    git = ("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
    for words in ("init",), ("add", "--all", "--force"), ("commit", "--message", "The working tree"):
        run(*git, *words, cwd=source)
    # From the checkout, where the junk is that must stay out.
    run(UV, "build", "--quiet", "--out-dir", folder / "dist", ROOT)


class Copy(Commands):
    """Installs with `pip`, `uv pip` or `uv tool`, and then runs that copy's command in an empty folder."""

    def __init__(self, folder, installer, python, *requirement):
        super().__init__(folder / "work")
        self.folder.mkdir(parents=True)
        self.prefix = folder / "tools" / "ferrule"
        self.python, self.program = self.prefix / "bin" / "python", self.prefix / "bin" / "ferrule"
        (folder / "bin").mkdir()
        (folder / "bin" / "uv").symlink_to(UV)
        self.env = {
            "PATH": f"{folder / 'bin'}:{os.defpath}",
            "FERRULE_HOME": str(folder / "home"),
            "UV_TOOL_DIR": str(folder / "tools"),
            "UV_TOOL_BIN_DIR": str(folder / "bin"),
            "UV_PYTHON_DOWNLOADS": "never",
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
            "PIP_NO_COMPILE": "0",  # pip reads this as the value of --compile
        }
        if installer == "uv tool":
            self._run(UV, "tool", "install", "--python", python, *requirement)
            self.program = folder / "bin" / "ferrule"
        elif installer == "uv pip":
            self._run(UV, "venv", "--python", python, self.prefix)
            self._run(UV, "pip", "install", "--python", self.python, *requirement)
        else:
            self._run(python, "-m", "venv", self.prefix)
            self._run(self.python, "-m", "pip", "install", *requirement)

    def start(self, *arguments, program=None):
        return super().start(*arguments, program=program or self.program)

    def packages(self):
        listing = self._run(UV, "pip", "list", "--format", "freeze", "--python", self.python)
        return {line.partition("==")[0] for line in listing.split()} - {"pip", "setuptools"}

    def follow_advice(self, extra, *arguments):
        """The command fails for want of the extra, and what it advises is pasted into a shell."""
        process = self.start(*arguments)
        said = "".join(process.communicate(timeout=120))
        advice = re.search(rf"needs? ferrule's `{extra}` extra: (.*)", said)
        assert process.returncode and advice and "Traceback" not in said, said
        self._run("bash", "-c", advice[1])

    def _run(self, *command):
        return run(*command, cwd=self.folder, env=os.environ | self.env)
