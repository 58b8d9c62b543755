"""Which hosts may be named, and which addresses may be connected to."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

from yarl import URL

from ferrule.core.errors import Denied, InvalidCall

Address = IPv4Address | IPv6Address

SETTING = "`allow` under [services.http] in ferrule.toml"
MAX_URL_LENGTH = 8192

_NAME = re.compile(r"([a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}")
# Resolvers read a name that ends in a number as an address: 2130706433, 0x7f.1 and 127.1 are all loopback.
_ENDS_IN_NUMBER = re.compile(r"(^|\.)(\d+|0x[0-9a-f]*)$")
_GLOBAL_UNICAST = IPv6Network("2000::/3")
_NAT64 = IPv6Network("64:ff9b::/96")
# Not public, though `is_global` says so in some or all versions of Python. The last is Azure's host agent.
_SPECIAL = (IPv4Network("192.0.0.0/24"), IPv4Network("224.0.0.0/4"), IPv4Network("168.63.129.16/32"))
_LOOPBACK = (IPv4Network("127.0.0.0/8"), IPv6Network("::1/128"))


class NotAllowed(Denied):
    """The allow-list rules out a host, or the address that it resolves to."""


@dataclass(frozen=True, slots=True)
class _Entry:
    name: str = ""
    networks: tuple[IPv4Network | IPv6Network, ...] = ()
    port: int | None = None

    def names(self, host: str, port: int) -> bool:
        matches = host.endswith(self.name[1:]) if self.name.startswith("*") else host == self.name
        return matches and self.port in (None, port)

    def covers(self, address: Address, port: int) -> bool:
        return self.port in (None, port) and any(address in network for network in self.networks)


class AllowList:
    """A name lets a host be asked for. Only an address or a range opens what is not public."""

    def __init__(self, entries: Iterable[str] = ()) -> None:
        self._entries = [_entry(each) for each in entries]

    def check_host(self, host: str, port: int, *, vouched: bool = False) -> None:
        """A `vouched` host needs no entry for its name. Its address is checked like any other."""
        host = host.lower().removesuffix(".")
        address = address_in(host)
        if address is None and (not _NAME.fullmatch(host) or _ENDS_IN_NUMBER.search(host)):
            raise NotAllowed(f"{host[:100]!r} is neither a host name nor an address in its usual form")
        if not (vouched or self._lists(host, address, port)):
            raise NotAllowed(f"{_label(host, port)} is not on the allow-list; add it to {SETTING}")
        if address is not None:
            self.usable(host, port, [address])

    def usable(self, host: str, port: int, addresses: list[Address]) -> list[Address]:
        """Those of a host's addresses that may be connected to. There is at least one."""
        if found := [each for each in addresses if is_public(each) or self._covers(each, port)]:
            return found
        what = "is" if address_in(host) else f"resolves to {addresses[0]},"
        raise NotAllowed(f"{host} {what} a private address; add the address or its range to {SETTING}")

    def _lists(self, host: str, address: Address | None, port: int) -> bool:
        named = any(each.names(host, port) for each in self._entries)
        return named or (address is not None and self._covers(address, port))

    def _covers(self, address: Address, port: int) -> bool:
        plain = getattr(address, "ipv4_mapped", None) or address
        return any(each.covers(plain, port) for each in self._entries)


def is_public(address: Address) -> bool:
    if isinstance(address, IPv4Address):
        return address.is_global and not any(address in network for network in _SPECIAL)
    inner = IPv4Address(int(address) & 0xFFFFFFFF) if address in _NAT64 else address.sixtofour
    return is_public(inner) if inner else address in _GLOBAL_UNICAST and address.is_global


def address_in(host: str) -> Address | None:
    try:
        return ip_address(host)
    except ValueError:
        return None


def parsed_url(text: str) -> URL:
    """Raises only `ValueError`, where yarl lets an `IndexError` out for `//[]@`."""
    try:
        return URL(text)
    except IndexError:
        raise ValueError("it has no host") from None


def web_address(text: str) -> URL:
    """Raises `InvalidCall` for anything but a plain http or https URL."""
    if len(text) > MAX_URL_LENGTH:
        raise InvalidCall(f"the URL is longer than the limit of {MAX_URL_LENGTH:,} characters")
    if re.search(r"[\x00-\x1f\x7f]", text := text.strip()):
        raise InvalidCall("a URL cannot hold a line break or another control character")
    try:
        text.encode()
        url = parsed_url(text)
        complete = url.scheme in ("http", "https") and url.host and url.port
    except ValueError as error:
        raise InvalidCall(f"the URL is not valid: {error}") from None
    if "@" in url.raw_authority:
        raise InvalidCall("a URL cannot hold a user name or password; store a credential for its host")
    if not complete:
        raise InvalidCall(f"a URL starts with http:// or https:// and a host, got {text[:100]!r}")
    return url


def origin_of(url: URL) -> tuple[str, str, int]:
    return url.scheme, (url.raw_host or "").lower().removesuffix("."), url.port or 0


def _label(host: str, port: int) -> str:
    return host if port in (80, 443) else f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _entry(written: str) -> _Entry:
    text = written.strip().lower()
    with suppress(ValueError):
        return _Entry(networks=(ip_network(text),))
    if text == "*":
        return _Entry("*")
    scheme, _, rest = text.rpartition("://")
    star = "*." if rest.startswith("*.") else ""
    with suppress(ValueError):
        url = web_address(f"{scheme or 'http'}://{rest.removeprefix(star)}")
        host, port = origin_of(url)[1], url.port if scheme else url.explicit_port
        if url.raw_path_qs == "/" and not url.fragment:
            if address_in(host) and not star:
                return _Entry(networks=(ip_network(host),), port=port)
            if _NAME.fullmatch(host) and not _ENDS_IN_NUMBER.search(host):
                return _Entry(star + host, _LOOPBACK if host == "localhost" else (), port)
    raise ValueError(
        f"{written[:100]!r} is not a host (api.example.com, *.example.com, example.com:8443), "
        "an address or a range (10.0.0.0/8)"
    )
