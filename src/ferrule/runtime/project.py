"""A project: a folder, and the settings in its `ferrule.toml`."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ferrule.core.errors import ConfigError
from ferrule.gate.options import Limits
from ferrule.gate.rules import Rule
from ferrule.journal import cluster_name
from ferrule.journal.records import check_id
from ferrule.retrieval.settings import SearchSettings
from ferrule.runtime.agent_settings import DelegationSettings, SandboxSettings
from ferrule.runtime.project_file import SETTINGS as SETTINGS
from ferrule.runtime.project_file import read_settings
from ferrule.runtime.server_settings import ServerSettings
from ferrule.services.settings import Configured

if TYPE_CHECKING:
    from ferrule.models.prices import Price
    from ferrule.store.database import Database


@dataclass(frozen=True, slots=True, kw_only=True)
class Project:
    root: Path
    model: str | None = None
    model_options: Mapping[str, Any] = field(default_factory=dict, repr=False)
    serve: Sequence[str] = ()
    rules: Sequence[Rule] = ()
    limits: Limits = field(default_factory=Limits)
    prices: Mapping[str, Price] = field(default_factory=dict)
    approval_expires_s: float | None = None
    search: SearchSettings = field(default_factory=SearchSettings)
    services: Configured = field(default_factory=Configured)
    server: ServerSettings = field(default_factory=ServerSettings)
    sandbox: SandboxSettings = field(default_factory=SandboxSettings)
    delegation: DelegationSettings = field(default_factory=DelegationSettings)

    def name_in(self, db: Database) -> str:
        """What the journal knows it by. A cluster's machines may each keep it at another path."""
        if named := os.environ.get("FERRULE_PROJECT_NAME", "").strip():
            check_id("FERRULE_PROJECT_NAME", named)
            return named
        in_cluster = os.environ.get("FERRULE_TEMPORAL_ADDRESS", "").strip()
        return cluster_name.settle(db, str(self.root)) if in_cluster else str(self.root)

    def options_for(self, model: str) -> Mapping[str, Any]:
        """None for another provider's model, whose key would otherwise be sent to this one's `base_url`."""
        fits = self.model is None or _provider(self.model) == _provider(model)
        return self.model_options if fits else {}


def find_project(chosen: str | os.PathLike[str] | None = None) -> Project:
    """The chosen folder; else the nearest with a `ferrule.toml`, from here or from the running script."""
    if chosen := chosen or os.environ.get("FERRULE_PROJECT"):
        root = Path(chosen).expanduser().resolve()
        if not root.is_dir():
            raise ConfigError(f"the project folder {root} does not exist")
        return load_project(_nearest_root(root) or root)
    script = getattr(sys.modules.get("__main__"), "__file__", None)
    here = Path.cwd().resolve()
    # An installed command's own location says nothing about which project is meant.
    own = script and script.endswith(".py") and "site-packages" not in script and "ferrule" not in _package()
    beside_script = _nearest_root(Path(script).resolve().parent) if own and script else None
    return load_project(beside_script or _nearest_root(here) or here)


def _package() -> str:
    return str(getattr(sys.modules["__main__"], "__package__", None) or "").partition(".")[0]


def _nearest_root(start: Path) -> Path | None:
    return next((folder for folder in (start, *start.parents) if os.path.lexists(folder / SETTINGS)), None)


def load_project(root: Path) -> Project:
    path = root / SETTINGS
    if not os.path.lexists(path):
        return Project(root=root)
    return Project(root=root, **read_settings(path))


def _provider(model: str) -> str:
    return "anthropic" if model.startswith("anthropic/") else "openai"
