"""OpenTelemetry spans and metrics. While no tracer provider is set, each costs one look-up."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any

from ferrule.core.response import describe

_NO_SPAN: AbstractContextManager[Any] = nullcontext()


def otel_enabled() -> bool:
    return os.environ.get("OTEL_ENABLED", "").strip().lower() in ("true", "1", "yes", "on")


def tracing() -> bool:
    """Whether a tracer provider is set, which nobody can have done without importing the API."""
    trace = sys.modules.get("opentelemetry.trace")
    return trace is not None and getattr(trace, "_TRACER_PROVIDER", None) is not None


def span(
    name: str, attributes: Mapping[str, Any] | None = None, kind: str = "INTERNAL"
) -> AbstractContextManager[Any]:
    """A current span, or `None` when tracing is off."""
    return _span(name, attributes, kind) if tracing() else _NO_SPAN


@contextmanager
def _span(name: str, attributes: Mapping[str, Any] | None, kind: str) -> Iterator[Any]:
    from opentelemetry import trace

    # The SDK would record an exception's text as it is, secrets included.
    with trace.get_tracer("ferrule").start_as_current_span(
        name,
        kind=trace.SpanKind[kind],
        attributes=attributes,
        record_exception=False,
        set_status_on_exception=False,
    ) as current:
        try:
            yield current
        except Exception as error:
            current.set_attribute("error.type", type(error).__qualname__)
            current.set_status(trace.StatusCode.ERROR, describe(error))
            raise


def annotate(attributes: Mapping[str, Any]) -> None:
    """Add to the current span."""
    if tracing():
        sys.modules["opentelemetry.trace"].get_current_span().set_attributes(attributes)


def carrier() -> dict[str, str]:
    """`traceparent` and `tracestate` for another process. Baggage may be private, so it stays here."""
    found: dict[str, str] = {}
    if tracing():
        from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

        TraceContextTextMapPropagator().inject(found)
    return found


def continue_trace(carried: Mapping[str, str]) -> None:
    """Make what `carrier` gave the parent of all later spans in this context."""
    if carried and tracing():
        from opentelemetry import context
        from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

        context.attach(TraceContextTextMapPropagator().extract(carried))


def counted(operation: str) -> AbstractContextManager[Any]:
    """Adds one tool call to the metrics."""
    return _counted(operation) if tracing() else _NO_SPAN


@contextmanager
def _counted(operation: str) -> Iterator[None]:
    started, success = time.perf_counter(), False
    try:
        yield
        success = True
    finally:
        tool, _, method = operation.rpartition(".")
        labels = {"tool": tool, "method": method, "success": success}
        instrument("counter", "tool_call_total", "{call}").add(1, labels)
        milliseconds = (time.perf_counter() - started) * 1000
        instrument("histogram", "tool_call_duration_ms", "ms").record(milliseconds, labels)


@cache
def instrument(kind: str, name: str, unit: str) -> Any:
    from opentelemetry import metrics

    return getattr(metrics.get_meter("ferrule"), f"create_{kind}")(name, unit=unit)


def flush() -> None:
    """Send what is still queued, for a process that will end without running `atexit`."""
    if tracing():
        from opentelemetry import metrics, trace

        for provider in (trace.get_tracer_provider(), metrics.get_meter_provider()):
            if hasattr(provider, "force_flush"):
                provider.force_flush(5000)
