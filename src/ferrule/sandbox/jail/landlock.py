"""Which files a jailed process can reach."""

from __future__ import annotations

import functools
import os
import stat
import sys
from collections.abc import Iterator
from pathlib import Path

import py_landlock
from py_landlock import AccessFs, RulesetFd
from py_landlock.abi import ABIVersion, get_supported_fs, get_supported_scope

from ferrule.sandbox.jail.description import Jail

SCOPES_SIGNALS = 6

_READ = int(AccessFs.READ_FILE | AccessFs.READ_DIR)
_RUN = int(AccessFs.EXECUTE)
_WRITE = int(~(AccessFs.EXECUTE | AccessFs.MAKE_CHAR | AccessFs.MAKE_BLOCK | AccessFs.IOCTL_DEV))
_ON_FILES = int(AccessFs.EXECUTE | AccessFs.READ_FILE | AccessFs.WRITE_FILE | AccessFs.TRUNCATE)

_PACKAGE = Path(os.path.realpath(__file__)).parents[2]
_LIBRARIES = """/lib /lib64 /usr/lib /usr/lib64 /usr/local/lib /nix/store /etc/ld.so.cache /etc/localtime
    /etc/mime.types /usr/share/zoneinfo /dev/urandom"""
# Not the whole of /etc, where root owns secrets, nor of /usr, where container images keep projects.
# Landlock itself guards other processes' memory and environment in /proc.
_FOR_PROGRAMS = """/bin /sbin /usr/bin /usr/sbin /usr/libexec /usr/share /usr/include /usr/local/bin
    /usr/local/sbin /usr/local/libexec /usr/local/share /usr/local/include /proc /sys/devices/system/cpu
    /dev/zero /dev/random /etc/alternatives
    /etc/passwd /etc/group /etc/nsswitch.conf /etc/os-release /etc/gitconfig /etc/terminfo
    /etc/debian_version /etc/lsb-release /etc/redhat-release /etc/system-release /etc/alpine-release
    /etc/manpath.config /etc/magic"""
_FOR_NETWORK = """/etc/hosts /etc/host.conf /etc/resolv.conf /etc/gai.conf /etc/nsswitch.conf /etc/services
    /etc/protocols /etc/ssl/certs /etc/ssl/cert.pem /etc/ssl/openssl.cnf /etc/pki/ca-trust /etc/pki/tls/certs
    /usr/share/ca-certificates"""


@functools.cache
def version() -> int:
    return py_landlock.get_abi_version()


def ruleset(jail: Jail, temp: str | None) -> int:
    """A descriptor for `restrict`. Rights that this kernel does not know are left to seccomp."""
    handled, scoped = _handled(version())
    rules = py_landlock.create_ruleset(py_landlock.RulesetAttr(handled, 0, scoped))
    run = _RUN if jail.programs else 0
    try:
        for path in _system(jail.programs, jail.network, jail.home):
            _allow(rules, path, _READ | run)
        if jail.programs:  # pytest imports ferrule's plugin, and finds an editable install by listing this
            for path in _around(_PACKAGE.parent, jail.home):
                _allow(rules, path, int(AccessFs.READ_DIR))
        for folder in jail.read:
            for path in _around(folder, jail.home):
                _allow(rules, path, _READ | run)
        for path in [*map(str, jail.write), *([temp] if temp else [])]:
            _allow(rules, path, (_WRITE | run) & handled)
        _allow(rules, os.devnull, _WRITE & handled)
    except BaseException:
        os.close(rules)
        raise
    return rules


def restrict(rules: int) -> None:
    py_landlock.restrict_self(RulesetFd(rules), None)


@functools.cache
def _handled(abi: int) -> tuple[int, int]:
    return int(get_supported_fs(ABIVersion(abi))), int(get_supported_scope(ABIVersion(abi)))


@functools.lru_cache(maxsize=32)
def _system(programs: bool, network: bool, home: Path | None) -> list[str]:
    """Libraries, Python and its installed packages. A project folder on `sys.path` is none of these."""
    names = f"{_LIBRARIES} {_FOR_PROGRAMS * programs} {_FOR_NETWORK * network}".split()
    names += [path for path in sys.path if os.path.basename(path) in ("site-packages", "dist-packages")]
    names += [os.path.dirname(os.__file__), f"{sys.base_exec_prefix}/lib", str(_PACKAGE)]
    if programs:
        environment = Path(sys.executable).parents[1]
        names += [f"{sys.base_prefix}/bin", f"{environment}/bin", f"{environment}/pyvenv.cfg"]
    paths = {Path(os.path.realpath(name)) for name in names if os.path.exists(name)}
    outermost = [path for path in paths if paths.isdisjoint(path.parents)]
    return [part for path in outermost for part in _around(path, home)]


def _around(path: Path, home: Path | None) -> Iterator[str]:
    """`path` without the home. Landlock only grants whole trees, so this grants the home's neighbours."""
    if home is None or not home.is_relative_to(path):
        yield str(path)
    elif path != home and os.access(path, os.R_OK):
        for entry in path.iterdir():
            if not entry.is_symlink():
                yield from _around(entry, home)


def _allow(rules: RulesetFd, path: str, access: int) -> None:
    try:
        target = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    except (FileNotFoundError, PermissionError):
        return
    try:
        if not stat.S_ISDIR(os.fstat(target).st_mode):
            access &= _ON_FILES
        if access:
            py_landlock.add_rule(rules, py_landlock.PathBeneathAttr(access, target))
    finally:
        os.close(target)
