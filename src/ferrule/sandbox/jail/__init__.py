"""What the operating system lets a process do: Landlock for files, seccomp for the rest."""

from ferrule.sandbox.jail.description import Jail as Jail
from ferrule.sandbox.jail.status import JailStatus as JailStatus
from ferrule.sandbox.jail.status import jail_status as jail_status
