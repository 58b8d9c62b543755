"""The optional installs. A feature asks for its own on first use, and names the command that adds it."""

from __future__ import annotations

import json
import re
import shlex
import sys
from collections.abc import Iterable
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import unquote, urlsplit

from ferrule.core.errors import ConfigError

_MODULES = {
    "browser": ("playwright",),
    "cluster": ("obstore", "psycopg", "temporalio"),
    "knowledge": (
        "docx",
        "huggingface_hub",
        "lxml",
        "networkx",
        "numpy",
        "onnxruntime",
        "pypdfium2",
        "rjieba",
        "tokenizers",
    ),
    "mcp": ("mcp", "mcp_types", "psutil"),
    "notify": ("apprise",),
    "server": ("a2a", "jinja2", "mcp", "prometheus_client", "starlette", "uvicorn"),
}


@cache
def installed(extra: str) -> bool:
    return all(find_spec(name) for name in _MODULES[extra])


def require(extra: str, feature: str) -> None:
    if not installed(extra):
        raise ConfigError(f"{feature} needs ferrule's `{extra}` extra: {command(extra)}")


def command(extra: str) -> str:
    """The shell command that adds an extra to this copy of ferrule.

    It never asks an index for `ferrule`, where that name is not ours.
    """
    from importlib.metadata import PackageNotFoundError

    installer = [sys.executable, "-m", "pip", "install"]
    if not find_spec("pip"):
        installer = ["uv", "pip", "install", "--python", sys.executable]
    try:
        return shlex.join(_uv_tool(extra) or [*installer, *(_source("ferrule", [extra]) or _packages(extra))])
    except PackageNotFoundError:  # a checkout on the PYTHONPATH
        return shlex.join([*installer, "-e", f"{Path(__file__).resolve().parents[3]}[{extra}]"])


def _uv_tool(extra: str) -> list[str] | None:
    """`uv tool install` removes whatever it is not told of again, so the earlier request is repeated."""
    import tomllib

    receipt = Path(sys.prefix, "uv-receipt.toml")
    if not receipt.is_file():
        return None
    earlier = tomllib.loads(receipt.read_text("utf-8"))["tool"]
    tool, *others = earlier["requirements"]
    source = _source("ferrule", {*tool.get("extras", ()), extra})
    if tool["name"] != "ferrule" or not source:
        return None
    python = earlier.get("python") or "{}.{}".format(*sys.version_info)
    words = ["uv", "tool", "install", "--python", python, *source]
    for other in others:
        name, extras = other["name"], other.get("extras", ())
        *editable, wanted = _source(name, extras) or [name + _brackets(extras) + other.get("specifier", "")]
        words += ["--with-editable" if editable else "--with", wanted]
    return words


def _source(name: str, extras: Iterable[str]) -> list[str] | None:
    """An installer's arguments for the place that a package came from, if it is known and still there."""
    from importlib.metadata import distribution

    if not (recorded := distribution(name).read_text("direct_url.json")):
        return None
    origin = json.loads(recorded)
    url, vcs = origin["url"], origin.get("vcs_info")
    if url.startswith("file:"):
        path = Path(unquote(urlsplit(url).path), "" if vcs else origin.get("subdirectory", ""))
        if not path.exists():
            return None
        if not vcs:
            editable = ["-e"] if origin.get("dir_info", {}).get("editable") else []
            return [*editable, f"{path}{_brackets(extras)}"]
    if vcs:
        url = f"{vcs['vcs']}+{url}@{vcs.get('requested_revision') or vcs['commit_id']}"
    if subdirectory := origin.get("subdirectory"):
        url += f"#subdirectory={subdirectory}"
    return [f"{name}{_brackets(extras)} @ {url}"]


def _packages(extra: str) -> list[str]:
    """What the extra stands for, which can be installed when ferrule's own source is gone."""
    from importlib.metadata import requires

    marker = re.compile(rf"(;| and) extra == ['\"]{extra}['\"]$")
    return [marker.sub("", each) for each in requires("ferrule") or () if marker.search(each)]


def _brackets(extras: Iterable[str]) -> str:
    return f"[{names}]" if (names := ",".join(sorted(extras))) else ""
