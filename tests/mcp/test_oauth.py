import asyncio
import time
from urllib.parse import parse_qs, urlsplit

import httpx
import pytest

from ferrule import MCPManager, OAuthConfig, Unavailable
from ferrule.core.secrets import scrub
from ferrule.mcp import oauth
from ferrule.mcp.accounts import Account
from ferrule.mcp.probe import probe
from ferrule.mcp.servers import Login, Remote
from tests.support.mcp_mocks import OAUTH_SCRIPT


def browse(url):
    httpx.get(url, follow_redirects=True, trust_env=False)


def last_address(url):
    return httpx.get(url, trust_env=False).headers["location"]


async def bare_code(url):
    return f" {parse_qs(urlsplit(last_address(url)).query)['code'][0]}\n"


@pytest.fixture
def url(mocks):
    return mocks.serve(script=OAUTH_SCRIPT) + "/mcp"


def grants(mocks):
    return [each["grant_type"] for each in mocks.sent("token")]


@pytest.mark.parametrize("path", ["/mcp", "/sse"])
async def test_a_401_starts_oauth_and_a_later_one_a_refresh(mocks, url, path):
    url = mocks.origin + path
    server = mocks.keep(MCPManager.create_from_server("mock", url=url, oauth_browser_open=browse))
    assert await server.echo("one") == "one"
    mocks.post("/expire")
    assert await asyncio.gather(server.echo("two"), server.echo("three")) == ["two", "three"]
    assert grants(mocks) == ["authorization_code", "refresh_token"]
    assert (len(mocks.sent("registration")), len(mocks.called("echo"))) == (1, 3)


async def test_tokens_are_sealed_and_belong_to_one_tenant_and_url(mocks, runtime, url):
    assert (await oauth.login(url, Login(browser_open=browse))).authenticated
    assert (await probe(Remote(url))).success
    token = mocks.sent("tools/list")[0]["headers"]["Authorization"].split()[1]
    assert not any(token.encode() in file.read_bytes() for file in runtime.home.glob("ferrule.db*"))
    assert token not in scrub(f"refused {token}")
    assert (await probe(Remote(url), account=Account(runtime.journal, "other"))).needs_auth
    assert not (await oauth.status(f"{url}/other")).authenticated


async def test_logging_out_revokes_and_forgets(mocks, url):
    await oauth.login(url, Login(browser_open=browse))
    assert [await oauth.logout(url), await oauth.logout(url)] == [True, False]
    assert mocks.sent("revocation") and (await probe(Remote(url))).needs_auth


async def test_a_token_is_refreshed_five_minutes_early(mocks, url, monkeypatch):
    await oauth.login(url, Login(browser_open=browse))
    now = time.time
    for left, expected in ((420, 1), (290, 2)):
        monkeypatch.setattr(time, "time", lambda left=left: now() + 3600 - left)
        assert (await probe(Remote(url))).success
        assert len(grants(mocks)) == expected


@pytest.mark.parametrize("paste", [last_address, bare_code])
async def test_a_code_or_an_address_can_be_pasted(url, paste):
    assert (await oauth.login(url, Login(code_prompt=paste))).authenticated


@pytest.mark.parametrize(
    "paste",
    [lambda url: last_address(url) + "x", lambda _: "wrong", lambda _: ""],
    ids=["state", "code", "none"],
)
async def test_a_wrong_paste_stores_nothing(url, paste):
    with pytest.raises(Unavailable, match=r"OAuth with .* failed"):
        await oauth.login(url, Login(code_prompt=paste))
    assert not (await oauth.status(url)).authenticated


async def test_a_login_that_nobody_finishes_times_out(url):
    with pytest.raises(Unavailable, match="Timed out"):
        await oauth.login(url, Login(browser_open=lambda _: None, timeout_s=0.1))


async def test_a_client_that_was_registered_beforehand_is_used_as_it_is(mocks, url):
    await oauth.login(url, Login(client_id="ours", scope="read write", browser_open=browse))
    (asked,) = mocks.sent("authorization")
    assert (asked["client_id"], asked["scope"], asked["code_challenge_method"]) == (
        "ours",
        "read write",
        "S256",
    )
    assert urlsplit(asked["redirect_uri"]).path == "/callback" and mocks.sent("registration") == []


async def test_openid_configuration_is_the_second_place_to_look(mocks):
    url = mocks.serve("discovery=openid", script=OAUTH_SCRIPT) + "/mcp"
    assert (await oauth.login(url, Login(browser_open=browse))).authenticated


async def test_endpoints_can_be_given_where_none_are_published(mocks):
    origin = mocks.serve("discovery=none", script=OAUTH_SCRIPT)
    config = OAuthConfig(
        f"{origin}/oauth/authorization", f"{origin}/oauth/token", "ours", "http://127.0.0.1:0/cb"
    )
    server = await MCPManager.create_url_server(
        "mock", f"{origin}/mcp", oauth=config, oauth_browser_open=browse
    )
    assert await mocks.keep(server).echo("hi") == "hi"


@pytest.mark.parametrize(("rotate", "different"), [("no", 1), ("yes", 2)])
async def test_r13_a_refresh_token_is_kept_until_a_reply_replaces_it(mocks, rotate, different):
    url = mocks.serve(f"rotate={rotate}", script=OAUTH_SCRIPT) + "/mcp"
    await oauth.login(url, Login(browser_open=browse))
    for _ in range(2):
        mocks.post("/expire")
        async with await MCPManager.create_url_server("mock", url, oauth_browser_open=browse) as server:
            assert await server.echo("hi") == "hi"
    assert grants(mocks) == ["authorization_code", "refresh_token", "refresh_token"]
    assert len({each["refresh_token"] for each in mocks.sent("token")[1:]}) == different


async def test_r14_the_issuer_is_the_advertised_server_and_not_the_endpoint(mocks):
    url = mocks.serve(script=OAUTH_SCRIPT) + "/api/v2/mcp"
    assert (await oauth.login(url, Login(browser_open=browse))).authenticated
    assert (await probe(Remote(url))).success


async def test_r14_another_issuer_is_refused_with_both_values(mocks):
    origin = mocks.serve("issuer=https://other.example", script=OAUTH_SCRIPT)
    with pytest.raises(Unavailable) as refused:
        await oauth.login(f"{origin}/api/v2/mcp", Login(browser_open=browse))
    reason = str(refused.value).partition("failed")[2]
    assert "https://other.example" in reason and origin in reason
    assert mocks.sent("authorization") == []


@pytest.mark.slow
async def test_a_clients_secret_does_not_follow_the_server_to_another_issuer(mocks, url):
    ours = Login(client_id="ours", client_secret="our-own-secret", browser_open=browse)
    await oauth.login(url, ours)
    mocks.post("/move")
    with pytest.raises(Unavailable, match=r"ours belongs to .* now names .*/elsewhere"):
        await oauth.login(url, ours)
    assert len(mocks.sent("token")) == 1
    await oauth.logout(url)
    assert (await oauth.login(url, ours)).authenticated


@pytest.mark.slow
async def test_a_missing_scope_is_named_in_the_command_that_grants_it(mocks):
    url = mocks.serve("scope=files:write", script=OAUTH_SCRIPT) + "/mcp"
    await oauth.login(url, Login(scope="files:read", browser_open=browse))
    refused = await probe(Remote(url))
    assert refused.needs_auth and "--scope files:write`" in str(refused)
    granted = await oauth.login(url, Login(scope="files:write", browser_open=browse))
    assert set(granted.scopes) == {"files:read", "files:write"} and (await probe(Remote(url))).success


@pytest.mark.slow
async def test_a_connection_that_can_reach_a_person_asks_for_a_missing_scope(mocks):
    url = mocks.serve("scope=files:write", script=OAUTH_SCRIPT) + "/mcp"
    server = await MCPManager.create_url_server("mock", url, oauth_browser_open=browse)
    assert await mocks.keep(server).echo("hi") == "hi"
    assert [each.get("scope") for each in mocks.sent("authorization")] == [None, "files:write"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("key", "why"),
    [("registration_endpoint", "--client-id"), ("code_challenge_methods_supported", "PKCE with S256$")],
)
async def test_a_server_that_cannot_be_used_is_refused_in_ferrules_own_terms(mocks, key, why):
    url = mocks.serve(f"without={key}", script=OAUTH_SCRIPT) + "/mcp"
    with pytest.raises(Unavailable, match=why) as refused:
        await oauth.login(url, Login(browser_open=browse))
    assert "ServerSettings" not in str(refused.value) and mocks.sent("authorization") == []
