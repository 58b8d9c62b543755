"""What the operating system lets a process do: Landlock for files, seccomp for the rest."""

from ferrule.sandbox.jail.description import Jail
from ferrule.sandbox.jail.status import JailStatus, jail_status

__all__ = ["Jail", "JailStatus", "jail_status"]
