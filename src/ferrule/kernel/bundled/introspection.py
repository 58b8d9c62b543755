"""The tools through which a plugin looks at the kernel itself."""

from __future__ import annotations

from typing import Any

from ferrule.catalog.marks import hidden, tool
from ferrule.core import extras
from ferrule.core.errors import ConfigError
from ferrule.kernel.bundled.base import BundledTool
from ferrule.kernel.manifest import write_manifest


class RegistryTool(BundledTool):
    """The health of every tool and plugin, and their latest calls."""

    name = "registry"

    @tool(effect="read", inline=True)
    def get_system_dump(self) -> dict[str, Any]:
        """`tools`, `plugins` and `domains`, each by name."""
        return self._container.registry.get_system_dump()

    @tool(effect="read", inline=True)
    def get_metrics(self) -> list[dict[str, Any]]:
        """The last 1,000 calls: `tool`, `method`, `duration_ms`, `success` and `timestamp`."""
        return self._container.get_metrics()


class TelemetryTool(BundledTool):
    """OpenTelemetry, for spans and metrics of your own. They go nowhere unless `OTEL_ENABLED=true`."""

    name = "telemetry"

    def setup(self) -> None:
        try:
            from opentelemetry import metrics, trace
        except ImportError:
            raise ConfigError(
                f"the telemetry tool needs ferrule's `otel` extra: {extras.command('otel')}"
            ) from None
        self._trace, self._metrics = trace, metrics

    @hidden
    @tool(effect="read", inline=True)
    def get_tracer(self, scope: str) -> Any:
        """A tracer."""
        return self._trace.get_tracer(scope)

    @hidden
    @tool(effect="read", inline=True)
    def get_meter(self, scope: str) -> Any:
        """A meter."""
        return self._metrics.get_meter(scope)


class ContextTool(BundledTool):
    """Keeps this file, `AI_CONTEXT.md`."""

    name = "context_manager"

    @tool(effect="idempotent")
    def refresh(self) -> bool:
        """Write it again with each part's present status. True if that changed it."""
        return write_manifest(self._root, self._container)
