"""What a tool and a plugin are. Every hook may be sync or async, and none is ever an operation."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar

from ferrule.core.errors import NotFound, Unavailable

if TYPE_CHECKING:
    from ferrule.kernel.container import Container

HOOKS = frozenset(
    {"setup", "get_interface_description", "on_boot", "on_boot_complete", "on_instrument", "shutdown"}
)
HOOK_TIMEOUT_S = 30.0


class ToolNotFoundError(NotFound):
    """The kernel has no tool of that name."""


class ToolUnavailableError(Unavailable):
    """What a tool raises when the service behind it cannot be reached. It marks the tool DEAD at once."""


class BaseTool(ABC):
    """A shared capability, such as a database. It holds no domain state and imports no other tool."""

    __ferrule_hidden__ = HOOKS | {"hook_timeout_s"}
    hook_timeout_s: ClassVar[float] = HOOK_TIMEOUT_S

    @property
    @abstractmethod
    def name(self) -> str:
        """What plugins call their parameter for it, and the first part of its operations' names."""

    @abstractmethod
    def setup(self) -> Any:
        """Open what it needs. All tools do so at the same time."""

    @abstractmethod
    def get_interface_description(self) -> Any:
        """Text that tells a model, or the author of a plugin, what it is for."""

    def on_boot_complete(self, container: Container) -> Any:  # noqa: B027
        """Every plugin has booted."""

    def on_instrument(self, tracer_provider: Any) -> Any:  # noqa: B027
        """With `OTEL_ENABLED=true`: instrument its driver."""

    def shutdown(self) -> Any:  # noqa: B027
        """Close what `setup` opened."""


class BasePlugin:
    """One feature of a domain. Each parameter of `__init__` is given the tool of that name."""

    __ferrule_hidden__ = HOOKS | {"hook_timeout_s"}
    hook_timeout_s: ClassVar[float] = HOOK_TIMEOUT_S

    def on_boot(self) -> Any:
        """Its tools are ready: subscribe to events, or start a task, and return."""

    def shutdown(self) -> Any:
        """Its tools are still there."""
