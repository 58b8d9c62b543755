"""The allow-list as a pure function: nothing is resolved, and nothing is connected to.

A URL is refused with a documented error, or else the standard library reads a listed host in what would be
sent. An entry is refused with `ValueError`, or opens no private address unless it names an address.
"""

from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit

from ferrule.core.errors import InvalidCall
from ferrule.services._web.allowed import AllowList, NotAllowed, origin_of, web_address

MODULES = ["ferrule.services._web.allowed"]
ALLOWED = AllowList(["api.example.com", "*.docs.example.com:8443", "192.0.2.0/24"])


def check(data):
    text = data.decode(errors="replace")
    with suppress(ValueError, NotAllowed):
        AllowList([text]).usable("a.example.com", 80, [ip_address("192.0.2.1")])
        assert "." in text and text.strip()[-1] in "0123456789./?#:"
    try:
        url = web_address(text)
        ALLOWED.check_host(*origin_of(url)[1:])
    except (InvalidCall, NotAllowed):
        return
    sent = urlsplit(str(url))
    host = sent.hostname.removesuffix(".")
    assert sent.scheme in ("http", "https") and sent.username is None
    if host != "api.example.com" and not (host.endswith(".docs.example.com") and sent.port == 8443):
        address = ip_address(host)
        assert (getattr(address, "ipv4_mapped", None) or address) in ip_network("192.0.2.0/24")


SEEDS = [
    b"https://API.example.com./a?b#c",
    b"https://a.docs.example.com:8443/",
    b"http://api.example.com@other.example/",
    b"http://api.example.com\\.other.example/",
    b"http://[::ffff:192.0.2.1]:80/",
    b"http://192.0.2.1/",
    b"*.example.com:443",
    b"192.0.2.0/24",
]
