"""The tools that every kernel has. Each starts on first use, and a project's own may take its name."""

from __future__ import annotations

from pathlib import Path

from ferrule.kernel.base import BaseTool
from ferrule.kernel.bundled.config import ConfigTool
from ferrule.kernel.bundled.db import DatabaseTool
from ferrule.kernel.bundled.event_bus import EventBusTool
from ferrule.kernel.bundled.introspection import ContextTool, RegistryTool, TelemetryTool
from ferrule.kernel.bundled.logger import LoggerTool
from ferrule.kernel.bundled.state import StateTool
from ferrule.kernel.container import Container

_TOOLS = (
    ConfigTool,
    LoggerTool,
    StateTool,
    DatabaseTool,
    EventBusTool,
    RegistryTool,
    TelemetryTool,
    ContextTool,
)
BUNDLED = tuple(cls.name for cls in _TOOLS)


def bundled_tools(root: Path, container: Container) -> list[BaseTool]:
    return [cls(root, container) for cls in _TOOLS]
