"""Where Temporal is and how to prove who we are, from the environment."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from ferrule.core import secrets
from ferrule.core.errors import ConfigError, nearest
from ferrule.core.extras import require

PREFIX = "FERRULE_TEMPORAL_"
DEFAULT_PORT = 7233
MAX_PEM_BYTES = 1024 * 1024
NAMES = ("ADDRESS", "NAMESPACE", "API_KEY", "TLS", "TLS_CA", "TLS_CERT", "TLS_KEY", "TLS_SERVER_NAME")
_ADDRESS = re.compile(r"(?P<host>[A-Za-z0-9_.-]+|\[[0-9A-Fa-f:.]+\])(?::(?P<port>[0-9]{1,5}))?")
_SWITCH = dict.fromkeys(("1", "true", "yes", "on"), True) | dict.fromkeys(("0", "false", "no", "off"), False)


@dataclass(frozen=True, slots=True, kw_only=True)
class TemporalSettings:
    address: str
    namespace: str = "default"
    api_key: str | None = field(default=None, repr=False)
    tls: bool = False
    ca: bytes | None = field(default=None, repr=False)
    certificate: bytes | None = field(default=None, repr=False)
    key: bytes | None = field(default=None, repr=False)
    server_name: str | None = None


def from_environment() -> TemporalSettings | None:
    """None on one machine."""
    given = {name: text for name in NAMES if (text := os.environ.get(PREFIX + name, "").strip())}
    if "ADDRESS" not in given:
        return None
    require("cluster", f"{PREFIX}ADDRESS")
    for name in os.environ:  # a misspelt one could leave TLS off
        if name.startswith(PREFIX) and name.removeprefix(PREFIX) not in NAMES:
            raise ConfigError(f"{name} is not a setting{nearest(name, [PREFIX + each for each in NAMES])}")
    if api_key := given.get("API_KEY"):
        secrets.remember(api_key)
        if not re.fullmatch(r"[!-~]+", api_key):
            raise ConfigError(f"{PREFIX}API_KEY has a space or another character that no key has")
    if ("TLS_CERT" in given) != ("TLS_KEY" in given):
        raise ConfigError(f"{PREFIX}TLS_CERT and {PREFIX}TLS_KEY go together; set both or neither")
    return TemporalSettings(
        address=_address(given["ADDRESS"]),
        namespace=given.get("NAMESPACE", "default"),
        api_key=api_key,
        tls=_tls(given),
        ca=_pem(given, "TLS_CA"),
        certificate=_pem(given, "TLS_CERT"),
        key=_pem(given, "TLS_KEY"),
        server_name=given.get("TLS_SERVER_NAME"),
    )


def _address(text: str) -> str:
    """What was given is not shown, since a URL may hold a password."""
    found = _ADDRESS.fullmatch(text)
    if not found or not 0 < int(found["port"] or DEFAULT_PORT) < 65536:
        hint = f", with no scheme; {PREFIX}TLS turns TLS on" if "://" in text else ""
        raise ConfigError(f"{PREFIX}ADDRESS must be HOST:PORT, such as localhost:{DEFAULT_PORT}{hint}")
    return f"{found['host']}:{found['port'] or DEFAULT_PORT}"


def _tls(given: dict[str, str]) -> bool:
    detail = next((name for name in given if name.startswith("TLS_")), None)
    if "TLS" not in given:
        return bool(detail) or "API_KEY" in given
    if (on := _SWITCH.get(given["TLS"].lower())) is None:
        raise ConfigError(f"{PREFIX}TLS must be true or false")
    if detail and not on:
        raise ConfigError(f"{PREFIX}{detail} is set, but {PREFIX}TLS is off")
    return on


def _pem(given: dict[str, str], name: str) -> bytes | None:
    """From a file, or the variable itself, as secret stores pass it."""
    if (text := given.get(name)) is None:
        return None
    if "-----BEGIN " in text:
        return text.replace("\\n", "\n").encode() + b"\n"
    try:
        with Path(text).expanduser().open("rb") as file:
            content = file.read(MAX_PEM_BYTES)
    except OSError as error:
        raise ConfigError(f"cannot read the file that {PREFIX}{name} names: {error.strerror}") from None
    if b"-----BEGIN " not in content:
        raise ConfigError(f"{PREFIX}{name} must name a PEM file, and {text} is not one")
    return content.removeprefix(b"\xef\xbb\xbf")
