"""`OTEL_ENABLED=true` sends spans and metrics over OTLP, unless the application has providers of its own."""

from __future__ import annotations

import os
import threading

from ferrule.core import extras
from ferrule.core.errors import ConfigError
from ferrule.core.tracing import otel_enabled, tracing

_lock = threading.Lock()


def set_up_telemetry() -> None:
    """Once for the process. The SDK reads its own variables, and sends what is left at exit."""
    with _lock:
        if otel_enabled() and not tracing():
            _set_providers()


def _set_providers() -> None:
    try:
        from opentelemetry import metrics, trace
        from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.metrics import MeterProvider
        from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
    except ImportError:
        raise ConfigError(
            f"OTEL_ENABLED=true needs ferrule's `otel` extra: {extras.command('otel')}"
        ) from None
    if os.environ.get("OTEL_EXPORTER_OTLP_PROTOCOL", "").strip() not in ("", "http/protobuf"):
        raise ConfigError(
            "OTEL_EXPORTER_OTLP_PROTOCOL must be http/protobuf, which collectors take on port 4318; "
            "for another protocol, set a tracer provider of your own before ferrule starts"
        )
    resource = Resource.create()
    if str(resource.attributes["service.name"]).startswith("unknown_service"):
        resource = resource.merge(Resource({"service.name": "ferrule"}))
    spans = TracerProvider(resource=resource)
    spans.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(spans)
    if not isinstance(metrics.get_meter_provider(), MeterProvider):
        reader = PeriodicExportingMetricReader(OTLPMetricExporter())
        metrics.set_meter_provider(MeterProvider([reader], resource))
