"""Entering the jail. The costly part comes first, so that a parent can do it before it forks."""

from __future__ import annotations

import ctypes
import os
import resource
import signal
import sys

from ferrule.sandbox.jail.description import Jail
from ferrule.sandbox.jail.status import require_jail

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER, _PR_SET_NO_NEW_PRIVS = 1, 36, 38
_SECCOMP_SET_MODE_FILTER, _SECCOMP_NEW_LISTENER = 1, 8
_MB = 1024 * 1024

_libc = ctypes.CDLL(None, use_errno=True)
_CAPABILITY_HEADER = (ctypes.c_uint32 * 2)(0x20080522, 0)
_Capabilities = ctypes.c_uint32 * 6
_CAP_DAC_OVERRIDE = 1 << 1
if sys.platform == "linux":
    _prctl, _capget, _capset, _syscall = _libc.prctl, _libc.capget, _libc.capset, _libc.syscall
    _prctl.argtypes = [ctypes.c_int, *[ctypes.c_ulong] * 4]
    _syscall.argtypes = [ctypes.c_long, ctypes.c_long, ctypes.c_long, ctypes.c_void_p]


class _Filter(ctypes.Structure):
    _fields_ = [("length", ctypes.c_ushort), ("instructions", ctypes.c_char_p)]


class Confinement:
    """A jail that is ready to enter, but for `set_limits`. `temp` is a further writable folder."""

    def __init__(self, jail: Jail, temp: str | None = None, *, warden: bool = False) -> None:
        require_jail()
        from ferrule.sandbox.jail import landlock, seccomp

        abi = landlock.version()
        code = seccomp.program(programs=jail.programs, network=jail.network, abi=abi, warden=warden)
        self._filter = ctypes.byref(_Filter(len(code) // 8, code))
        self._install = (seccomp.SECCOMP_CALL, _SECCOMP_SET_MODE_FILTER, _SECCOMP_NEW_LISTENER * warden)
        self._restrict = landlock.restrict
        self.descriptor = landlock.ruleset(jail, temp)

    def enter(self) -> int:
        """Confine this thread and all it starts. With a warden, return the descriptor it listens on."""
        _checked(_prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
        # With no_new_privs, even root does not get these back by running a program.
        drop_capabilities()
        self._restrict(self.descriptor)
        self.close()
        return _checked(_syscall(*self._install, self._filter))

    def close(self) -> None:
        os.close(self.descriptor)


def set_limits(jail: Jail) -> None:
    # Runtimes such as Node reserve far more address space than they use.
    memory = resource.RLIMIT_DATA if jail.programs else resource.RLIMIT_AS
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    for kind, amount, unit in (
        (memory, jail.memory_mb, _MB),
        (resource.RLIMIT_FSIZE, jail.file_mb, _MB),
        (resource.RLIMIT_NOFILE, jail.open_files, 1),
        (resource.RLIMIT_CPU, jail.cpu_s, 1),
    ):
        if amount is not None:
            ceiling = resource.getrlimit(kind)[1]
            limit = amount * unit if ceiling == resource.RLIM_INFINITY else min(amount * unit, ceiling)
            resource.setrlimit(kind, (limit, limit))


def drop_capabilities() -> None:
    """Root keeps one, to use a granted folder that another user owns. Landlock holds in spite of it."""
    held = _Capabilities()
    _checked(_capget(_CAPABILITY_HEADER, held))
    kept = held[0] & _CAP_DAC_OVERRIDE
    _checked(_capset(_CAPABILITY_HEADER, _Capabilities(kept, kept)))


def die_with(parent: int) -> None:
    """Have the kernel kill this process when its single-threaded parent dies."""
    if sys.platform == "linux":
        _checked(_prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0))
    if os.getppid() != parent:
        os._exit(1)


def adopt_orphans() -> None:
    _checked(_prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
