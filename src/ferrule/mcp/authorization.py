"""The SDK's OAuth flow, with ferrule's ways of reaching a person and of naming a client."""

from __future__ import annotations

import asyncio
import inspect
import os
import sys
import threading
import webbrowser
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from typing import Any
from urllib.parse import urlencode, urlsplit

import anyio
from mcp.client import oauth

from ferrule.core import loop
from ferrule.core.errors import ConfigError
from ferrule.mcp.accounts import Account
from ferrule.mcp.servers import Login

REFRESH_EARLY_S = 300
PASTE_PORT = 53682
"""Nothing listens there: the person copies the address that their browser fails to open."""
_SDK_MARGIN_S = 30


def authentication(
    url: str,
    account: Account,
    login: Login | None = None,
    waiting: Callable[[], AbstractContextManager[None]] = nullcontext,
) -> oauth.UserAuth:
    """Adds and refreshes stored tokens. With `login` it also gets new ones, inside `waiting()`."""
    steps = _Steps(url, account, login or Login())

    async def authorize(auth: oauth.UserAuth, challenge: oauth.Challenge | None) -> None:
        with waiting():
            await (_by_pasting if _is_manual(steps.login) else _in_browser)(auth, challenge, steps)

    try:
        app = oauth.OAuthApp(
            "ferrule",
            store=account,
            authorization_handler=authorize if login else None,
            client_metadata_url=steps.login.client_metadata_url,
            server_settings={url: _settings(steps.login)},
            steps=steps,
        )
        return app.auth(url, user_id=account.tenant)
    except ValueError as error:
        raise ConfigError(f"the OAuth settings are wrong: {error}") from None


def _settings(login: Login) -> oauth.ServerSettings:
    # A client that was registered beforehand has a fixed address. One of ours names its issuer, so that
    # one authorization server's code cannot be passed off as another's.
    fixed = bool(login.client_id or login.client_metadata_url or login.redirect_uri)
    port = PASTE_PORT if _is_manual(login) else 0
    default = f"http://127.0.0.1:{port}/{'' if fixed else '{issuer_hash}/'}callback"
    return oauth.ServerSettings(
        redirect_uri=login.redirect_uri or default,
        allow_fixed_redirect_uri=fixed,
        scopes=login.scope.split() if login.scope else None,
    )


class _Steps(oauth.OAuthSteps):
    pending: oauth.PendingAuthorization

    def __init__(self, url: str, account: Account, login: Login) -> None:
        self._url, self._account, self.login = url, account, login

    async def discover(self, ctx: oauth.StepContext, /) -> oauth.Discovery:
        if given := self.login.endpoints:
            server = oauth.AuthorizationServerMetadata(
                issuer=_origin(given.authorization_endpoint),
                authorization_endpoint=given.authorization_endpoint,
                token_endpoint=given.token_endpoint,
                registration_endpoint=given.registration_endpoint,
                code_challenge_methods_supported=("S256",),
            )
            return oauth.Discovery(authorization_server=server, resource=ctx.server_url)
        found = await super().discover(ctx)
        server = found.authorization_server
        # With no metadata the SDK guesses the endpoints, before it has tried `openid-configuration`.
        if server.token_endpoint == f"{_origin(ctx.server_url)}/token" and not server.model_extra:
            with suppress(oauth.OAuthError):
                return await super().discover(
                    replace(ctx, settings=replace(ctx.settings, issuer=server.issuer))
                )
        return found

    async def select_scopes(self, ctx: oauth.StepContext, discovery: oauth.Discovery, /) -> list[str]:
        """A login for one more scope must not take away those that other tools need."""
        scopes, held = await super().select_scopes(ctx, discovery), ctx.tokens
        if (
            self.login.scope
            and held
            and held.authorization_server.issuer == discovery.authorization_server.issuer
        ):
            return list(dict.fromkeys([*held.requested_scopes, *scopes]))
        return scopes

    async def get_client(
        self, ctx: oauth.StepContext, discovery: oauth.Discovery, scopes: Sequence[str], /
    ) -> oauth.RegisteredClient:
        if not self.login.client_id:
            return await super().get_client(ctx, discovery, scopes)
        issuer, client_id = discovery.authorization_server.issuer, self.login.client_id
        # The MCP server names the issuer, so it could otherwise have the client's secret sent anywhere.
        known = (
            issuer if self.login.endpoints else await self._account.issuer_of(self._url, client_id, issuer)
        )
        if known.rstrip("/") != issuer.rstrip("/"):
            raise oauth.OAuthError(
                f"the client {client_id} belongs to {known}, but the server now names {issuer:.200}. "
                "Give a client that is registered there, or log out first if the move is expected",
                reason="client_issuer_mismatch",
            )
        return oauth.RegisteredClient(
            issuer=issuer, client_id=client_id, client_secret=self.login.client_secret
        )

    async def start_authorization(self, /, *args: Any, **params: str | None) -> oauth.PendingAuthorization:
        self.pending = await super().start_authorization(*args, **params)
        return self.pending

    async def finish_authorization(self, /, *args: Any, **params: str | None) -> oauth.Tokens:
        return _due_early(await super().finish_authorization(*args, **params))

    async def refresh(self, /, *args: Any, **params: str | None) -> oauth.Tokens:
        return _due_early(await super().refresh(*args, **params))


def _due_early(tokens: oauth.Tokens) -> oauth.Tokens:
    """The SDK would refresh only in the last half minute, and a long call could outlast its token."""
    end = tokens.expires_at
    if not tokens.refresh_token or end is None or end - tokens.issued_at < 2 * REFRESH_EARLY_S:
        return tokens
    return tokens.model_copy(update={"expires_at": end - REFRESH_EARLY_S + _SDK_MARGIN_S})


def _is_manual(login: Login) -> bool:
    if login.manual or login.code_prompt:
        return True
    if login.browser_open or not login.open_browser or not (sys.stdin and sys.stdin.isatty()):
        return False
    try:
        webbrowser.get()
    except webbrowser.Error:
        return True
    return False


async def _in_browser(auth: oauth.UserAuth, challenge: oauth.Challenge | None, steps: _Steps) -> None:
    login = steps.login

    async def show(local_url: str) -> None:
        if login.browser_open:
            return await _ask(login.browser_open, steps.pending.url)  # type: ignore[no-any-return]
        print(f"To log in, open this address:\n{steps.pending.url}", file=sys.stderr, flush=True)
        if login.open_browser:  # by way of the local address, since other users can read a command line
            loop.spawn(_ask(webbrowser.open, local_url))

    await oauth.authorize_in_browser(auth, challenge, open_url=show, timeout=login.timeout_s)


async def _by_pasting(auth: oauth.UserAuth, challenge: oauth.Challenge | None, steps: _Steps) -> None:
    request = await auth.start_authorization(challenge)
    pending, pasted = steps.pending, ""
    with anyio.move_on_after(steps.login.timeout_s):
        pasted = str(await _ask(steps.login.code_prompt or _prompt, request.url) or "").strip().strip("\"'<>")
    if not pasted:
        raise oauth.AuthorizationFailedError("no code was pasted", reason="expired")
    if "?" not in pasted:
        issuer = pending.discovery.authorization_server.issuer
        pasted = f"{pending.redirect_uri}?" + urlencode(
            {"code": pasted, "state": request.state, "iss": issuer}
        )
    await auth.finish_authorization(pasted)


def _prompt(url: str) -> str:
    print(f"To log in, open this address on any machine:\n{url}", file=sys.stderr)
    print(
        "Then paste the code, or the address that the browser ends on: ", end="", file=sys.stderr, flush=True
    )
    # Not through `sys.stdin`, whose lock a thread that is still waiting would hold as the process exits.
    return os.read(sys.stdin.fileno(), 65536).decode(errors="replace")


async def _ask(function: Callable[[str], Any], url: str) -> Any:
    """On a thread that cannot keep the process alive, since a person may never answer."""
    outcome: Future[Any] = Future()
    outcome.set_running_or_notify_cancel()

    def call() -> None:
        try:
            outcome.set_result(function(url))
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=call, name="ferrule-login", daemon=True).start()
    result = await asyncio.wrap_future(outcome)
    return await result if inspect.isawaitable(result) else result


def _origin(url: str) -> str:
    return "{0.scheme}://{0.netloc}".format(urlsplit(url))
