"""The only way to call an operation. `gate.stages` lists what every call goes through."""

from ferrule.gate.ambient import current, current_call

__all__ = ["current", "current_call"]
