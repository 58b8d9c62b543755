"""Logging in to a server and out again. Each function may be awaited anywhere, or passed to `block`."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, TypeVar

from ferrule.core import loop
from ferrule.core.extras import require
from ferrule.core.plain import digest
from ferrule.core.secrets import scrub
from ferrule.mcp.accounts import Account, current_account
from ferrule.mcp.failures import LoginFailed
from ferrule.mcp.servers import Login, Remote

if TYPE_CHECKING:
    from mcp.client.oauth import UserAuth

T = TypeVar("T")


@dataclass(frozen=True)
class LoginStatus:
    state: Literal["not_authorized", "authorized", "expired"]
    """A token that can be refreshed counts as `authorized`."""
    scopes: tuple[str, ...] = ()

    @property
    def authenticated(self) -> bool:
        return self.state == "authorized"


async def login(url: str, how: Login | None = None, *, account: Account | None = None) -> LoginStatus:
    """Have a person authorize ferrule, and store the tokens. Raises `LoginFailed`."""
    await _with_auth(url, account, how or Login(), lambda auth: auth.authorize())
    return await status(url, account=account)


async def begin(url: str, how: Login, person: str, *, account: Account) -> str:
    """The address at which the person authorizes ferrule. Nothing waits: any process may `finish`."""
    how = replace(how, manual=True)
    request = await _with_auth(
        url, account, how, lambda auth: auth.start_authorization(session_id=digest(person))
    )
    return request.url


async def finish(url: str, ended_on: str, person: str, *, account: Account) -> LoginStatus:
    """`ended_on` is the address that their browser was sent back to. It works once, for whoever began."""
    await _with_auth(
        url, account, None, lambda auth: auth.finish_authorization(ended_on, session_id=digest(person))
    )
    return await status(url, account=account)


async def logout(url: str, *, account: Account | None = None) -> bool:
    """Forget the tokens, and revoke them where the server allows it. False if there were none."""
    before = await status(url, account=account)
    await _with_auth(url, account, None, lambda auth: auth.delete_tokens())
    await (account or current_account()).forget_issuers(url)
    return before.state != "not_authorized"


async def status(url: str, *, account: Account | None = None) -> LoginStatus:
    """What is stored. The server is not asked."""
    found = await _with_auth(url, account, None, lambda auth: auth.status())
    return LoginStatus(found.state, found.scopes)


async def _with_auth(
    url: str, account: Account | None, how: Login | None, work: Callable[[UserAuth], Awaitable[T]]
) -> T:
    require("mcp", "an MCP server")
    from mcp.client.oauth import OAuthError

    from ferrule.mcp.authorization import authentication
    from ferrule.mcp.diagnosis import of_oauth

    remote = Remote(url)
    auth = authentication(url, account or current_account(), how)

    async def attempt() -> T:
        try:
            return await work(auth)
        except OAuthError as error:
            raise LoginFailed(scrub(f"OAuth with {remote.shown} failed: {of_oauth(error)}")) from None

    return await loop.on_loop(attempt)
