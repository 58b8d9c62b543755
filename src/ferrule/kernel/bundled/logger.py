from __future__ import annotations

import logging
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from ferrule.catalog.marks import hidden, tool
from ferrule.core.secrets import scrub
from ferrule.kernel.bundled.base import BundledTool

log = logging.getLogger("ferrule.plugins")

Sink = Callable[[str, str, str, str], object]


class LoggerTool(BundledTool):
    """Writes to the standard logger `ferrule.plugins`, or to stderr where logging is not set up."""

    name = "logger"

    def setup(self) -> None:
        self._sinks: list[Sink] = []
        self._stderr = logging.StreamHandler()
        self._stderr.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))

    @tool(effect="idempotent", inline=True)
    def info(self, message: Any) -> None:
        """Log what happened."""
        self._write(logging.INFO, message)

    @tool(effect="idempotent", inline=True)
    def warning(self, message: Any) -> None:
        """Log what may need attention."""
        self._write(logging.WARNING, message)

    @tool(effect="idempotent", inline=True)
    def error(self, message: Any) -> None:
        """Log what went wrong."""
        self._write(logging.ERROR, message)

    @hidden
    @tool(effect="idempotent", inline=True)
    def add_sink(self, callback: Sink) -> None:
        """Have `callback(level, message, timestamp, logger)` called with each line."""
        if callback not in self._sinks:
            self._sinks.append(callback)

    def _write(self, level: int, message: Any) -> None:
        text = scrub(str(message))
        if log.hasHandlers():
            log.log(level, "%s", text)
        else:
            self._stderr.handle(log.makeRecord(log.name, level, "", 0, text, (), None))
        for sink in self._sinks:
            try:
                sink(logging.getLevelName(level), text, datetime.now(UTC).isoformat(), log.name)
            except Exception:
                log.exception("a log sink failed")
