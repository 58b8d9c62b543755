"""Reads settings, wires everything together, and holds the admin operations."""

from ferrule.runtime.default import current_runtime, default_gate
from ferrule.runtime.handle import RunHandle
from ferrule.runtime.runtime import Runtime

__all__ = ["RunHandle", "Runtime", "current_runtime", "default_gate"]
