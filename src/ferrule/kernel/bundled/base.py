"""What the bundled tools share."""

from __future__ import annotations

import inspect
from pathlib import Path

from ferrule.kernel.base import BaseTool
from ferrule.kernel.container import Container


class BundledTool(BaseTool):
    def __init__(self, root: Path, container: Container) -> None:
        self._root, self._container = root, container

    def setup(self) -> None:
        """Sync, since it runs wherever the tool is first used."""

    def get_interface_description(self) -> str:
        return inspect.cleandoc(self.__doc__ or "")
