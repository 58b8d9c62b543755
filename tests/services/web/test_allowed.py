"""Nothing here connects to anything: the list is only asked."""

from ipaddress import ip_address

import pytest

from ferrule.core.errors import InvalidCall
from ferrule.services._web.allowed import AllowList, NotAllowed, is_public, origin_of, web_address


def allows(entry, url):
    try:
        AllowList([entry]).check_host(*origin_of(web_address(url))[1:])
    except NotAllowed:
        return False
    return True


@pytest.mark.parametrize(
    ("entry", "allowed", "refused"),
    [
        ("api.test", ["API.test.", "api.test:8443"], ["x.api.test", "xapi.test", "api.test.x.test"]),
        ("*.api.test", ["a.api.test", "a.b.api.test"], ["api.test", "xapi.test"]),
        ("api.test:8443", ["api.test:8443"], ["api.test"]),
        ("api.test:80", ["api.test"], ["api.test:81"]),
        (" https://API.test/ ", ["api.test:443"], ["api.test"]),
        ("bücher.test", ["xn--bcher-kva.test", "BÜCHER.test"], ["bucher.test"]),
        ("127.0.0.0/30", ["127.0.0.2", "[::ffff:127.0.0.2]"], ["127.0.0.9", "[::1]"]),
        ("[::1]:81", ["[::1]:81"], ["[::1]:82"]),
        ("localhost", ["localhost", "127.0.0.1"], ["a.localhost"]),
        ("*", ["any.test"], ["127.0.0.1", "[::1]", "2130706433", "0x7f.1", "127.1", "0177.0.0.1", "0"]),
    ],
)
def test_an_entry_allows_just_what_it_names(entry, allowed, refused):
    assert [host for host in allowed + refused if allows(entry, f"http://{host}/")] == allowed


@pytest.mark.parametrize(
    "address",
    "0.0.0.0 10.0.0.1 100.64.0.1 127.0.0.1 169.254.1.1 172.16.0.1 192.168.0.1 192.0.0.100 224.0.0.1 "  # noqa: SIM905
    "255.255.255.255 :: ::1 fe80::1 fc00::1 fec0::1 ff0e::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::a00:1 "
    "2002:a00:1::".split(),
)
def test_no_special_range_is_public(address):
    assert not is_public(ip_address(address))


def test_the_addresses_just_outside_a_private_range_are_public():
    assert is_public(ip_address("10.255.255.255") + 1)
    assert is_public(ip_address("64:ff9b::aff:ffff") + 1)


@pytest.mark.parametrize(
    "entry", ["", "api.test/v1", "a b", "*api.test", "10.0.0.1/8", "ftp://a.test", "10.1"]
)
def test_an_entry_that_would_not_mean_what_it_says_is_refused(entry):
    with pytest.raises(ValueError, match="is not a host"):
        AllowList([entry])


@pytest.mark.parametrize(
    "url",
    ["a.test", "file:///x", "http://", "http://u:p@a.test", "http://a.test/\r\nX: y", "http://a.test:99999"],
)
def test_only_a_plain_web_address_is_taken(url):
    with pytest.raises(InvalidCall):
        web_address(url)


def test_a_url_with_brackets_before_an_at_sign_and_no_host_is_refused_plainly():
    with pytest.raises(InvalidCall, match="not valid"):
        web_address("http://[::0]:8@/0")
    with pytest.raises(ValueError, match="is not a host"):
        AllowList(["[::0]:8@"])
