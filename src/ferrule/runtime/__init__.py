"""Reads settings, wires everything together, and holds the admin operations."""

from ferrule.runtime.default import current_runtime as current_runtime
from ferrule.runtime.default import default_gate as default_gate
from ferrule.runtime.handle import RunHandle as RunHandle
from ferrule.runtime.runtime import Runtime as Runtime
