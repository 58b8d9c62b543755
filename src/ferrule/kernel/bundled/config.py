from __future__ import annotations

import os
from typing import Any

from ferrule.catalog.marks import hidden, tool
from ferrule.catalog.problems import looks_secret
from ferrule.core import secrets
from ferrule.core.errors import ConfigError
from ferrule.kernel.bundled.base import BundledTool


class ConfigTool(BundledTool):
    """Settings from the environment. They may be secrets, so no model sees them and no run records them."""

    name = "config"
    _ferrule_private = True

    @hidden
    @tool(effect="read")
    def get(self, key: str, default: Any = None, required: bool = False) -> Any:
        """The variable's text, or `default` if it is not set."""
        if required:
            self.require(key)
        value = os.environ.get(key)
        if value and looks_secret(key):
            secrets.remember(value)
        return default if value is None else value

    @hidden
    @tool(effect="read")
    def require(self, *keys: str) -> None:
        """Raise `ConfigError`, naming each of the variables that is missing or empty."""
        if missing := [key for key in keys if not os.environ.get(key)]:
            raise ConfigError(f"set {', '.join(missing)} in the environment")
