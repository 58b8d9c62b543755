"""Whether this machine can jail a process, and how to mend it if not."""

from __future__ import annotations

import functools
import sys
from dataclasses import dataclass

from ferrule.core.errors import ConfigError


@dataclass(frozen=True, slots=True)
class JailStatus:
    available: bool
    detail: str
    """What works, or what is missing."""
    fix: str = ""
    """What to do about it. A jail that is available may have one too, for a gap that it names."""


@functools.cache
def jail_status() -> JailStatus:
    if sys.platform != "linux":
        return JailStatus(False, "only Linux has a jail", "run ferrule on Linux, in a container or WSL 2")
    try:
        from ferrule.sandbox.jail import landlock

        version = landlock.version()
    except Exception as error:
        fix = "use Linux 5.13 or later with landlock in its lsm= boot option, and Docker 23 or later"
        return JailStatus(False, f"Landlock is not available ({error})", fix)
    try:
        from ferrule.sandbox.jail import seccomp
    except (ImportError, OSError, RuntimeError) as error:
        fix = "install it: apt install libseccomp2, dnf install libseccomp or apk add libseccomp"
        return JailStatus(False, f"libseccomp is missing ({error})", fix)
    if not seccomp.supported():
        return JailStatus(False, "the kernel has no seccomp filters", "use one with CONFIG_SECCOMP_FILTER")
    detail = f"Landlock ABI {version} and seccomp"
    if version < landlock.SCOPES_SIGNALS:
        gap = f"{detail}; a jailed program cannot signal even its own children"
        return JailStatus(True, gap, "use Linux 6.12 or later")
    return JailStatus(True, detail)


def require_jail() -> None:
    status = jail_status()
    if not status.available:
        raise ConfigError(
            f"code cannot be confined here: {status.detail}. To mend it, {status.fix}. "
            'To run it with no jail, set executor="cpython", confine=False'
        )
