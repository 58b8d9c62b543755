"""OpenTelemetry spans. While the application has set no tracer provider, a span costs one look-up."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from ferrule.core.response import describe

_NO_SPAN: AbstractContextManager[Any] = nullcontext()


def tracing() -> bool:
    """Whether a tracer provider is set, which nobody can have done without importing the API."""
    trace = sys.modules.get("opentelemetry.trace")
    return trace is not None and getattr(trace, "_TRACER_PROVIDER", None) is not None


def span(name: str, attributes: Mapping[str, Any] | None = None) -> AbstractContextManager[Any]:
    """A current span, or `None` when tracing is off."""
    return _span(name, attributes) if tracing() else _NO_SPAN


@contextmanager
def _span(name: str, attributes: Mapping[str, Any] | None) -> Iterator[Any]:
    from opentelemetry import trace

    # The SDK would record an exception's text as it is, secrets included.
    with trace.get_tracer("ferrule").start_as_current_span(
        name, attributes=attributes, record_exception=False, set_status_on_exception=False
    ) as current:
        try:
            yield current
        except Exception as error:
            current.set_attribute("error.type", type(error).__qualname__)
            current.set_status(trace.StatusCode.ERROR, describe(error))
            raise
