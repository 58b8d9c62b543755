"""Tokens, with which outside callers reach the fronts."""

from __future__ import annotations

import builtins
import time
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import Field

from ferrule.catalog.marks import tool
from ferrule.companions import companions, sessions, sign_ins, tokens
from ferrule.companions.tokens import SCOPES, Token
from ferrule.core.durations import seconds_in
from ferrule.core.errors import Conflict, InvalidCall, NotFound, nearest
from ferrule.core.principal import Mode
from ferrule.gate.ambient import CALLER, current_call
from ferrule.gate.gate import Gate
from ferrule.journal.views import moment
from ferrule.store.writer import Transaction

Label = Annotated[str, Field(max_length=200, pattern=r"^[^\x00-\x1f\x7f]*$")]
Scopes = Annotated[tuple[Label, ...], Field(max_length=100)]


@dataclass(frozen=True, slots=True, kw_only=True)
class TokenInfo:
    id: str
    name: str
    tenant: str
    companion: str | None
    session: str | None
    scopes: tuple[str, ...]
    mode: Mode
    status: Literal["active", "expired", "revoked"]
    created_by: str
    created_at: datetime
    expires_at: datetime | None


@dataclass(frozen=True, slots=True, kw_only=True)
class NewToken(TokenInfo):
    token: str | None = field(repr=False)
    """Given this once. A call that is repeated with the same idempotency key gets none."""


class Tokens:
    def __init__(self, gate: Gate) -> None:
        self._db = gate.journal.db

    @tool(effect="once")
    async def create(
        self,
        name: Label = "",
        companion: Label = "",
        session: Label = "",
        scopes: Scopes = (),
        mode: Mode = "tools",
        expires: float | str | None = None,
    ) -> NewToken:
        """Make a token, which is shown this once.

        Args:
            name: What it is for. Decisions that an admin token makes are recorded under this name.
            companion: Whom it acts as.
            session: Whose selection it has. It acts as that session's companion.
            scopes: `tools`, which is the default; `admin`; or globs such as `github.get_*`, for only those.
            mode: With `code` it sees only `search`, `describe` and `execute`.
            expires: Seconds, or a length of time such as `30d`.
        """
        caller, now = CALLER.get(), time.time()
        id, secret = tokens.new_secret()
        ends = [each for each in (caller.expires_at, _end(expires, now)) if each is not None]
        scopes = _checked(scopes, mode)
        if caller.front == "console" and "admin" in scopes:  # or a sign-in could make itself permanent
            ends.append(now + sign_ins.SIGN_IN_S)
        token = Token(
            id=id,
            digest=tokens.digest_of(secret),
            tenant=caller.tenant,
            companion=self._companion(companion, session),
            session=session,
            name=name.strip(),
            scopes=scopes,
            mode=mode,
            created_by=caller.person.partition(" (token ")[0],
            created_at=now,
            expires_at=min(ends, default=None),
        )

        def insert(tx: Transaction) -> None:
            lost = token.companion and not companions.locked(tx, token.tenant, token.companion)
            if lost or (session and not sessions.locked(tx, token.tenant, session)):
                raise Conflict("the token's companion or session has just been removed")
            tokens.insert(tx, token)

        await self._db.write(insert, durable=True)
        current_call().kept = kept = NewToken(**_facts(token), token=None)
        return replace(kept, token=secret)

    @tool(effect="read")
    async def list(self, revoked: bool = False) -> builtins.list[TokenInfo]:
        """The tenant's tokens, oldest first.

        Args:
            revoked: Include those that have been revoked.
        """
        found = tokens.listing(self._db, CALLER.get().tenant)
        return [TokenInfo(**_facts(each)) for each in found if revoked or each.revoked_at is None]

    @tool(effect="idempotent", destructive=True)
    async def revoke(self, id: Annotated[str, Field(pattern=r"^[0-9a-zA-Z]{1,32}$")]) -> TokenInfo:
        """End a token at once, and every token that was derived from it.

        Args:
            id: Its id, not the token itself.
        """
        tenant = CALLER.get().tenant
        await self._db.announce(lambda tx: tokens.revoke(tx, tenant, id=id))
        if (found := tokens.find(self._db, id)) and found.tenant == tenant:
            return TokenInfo(**_facts(found))
        known = (each.id for each in tokens.listing(self._db, tenant))
        raise NotFound(f"tenant {tenant} has no token {id}{nearest(id, known)}")

    def _companion(self, named: str, session: str) -> str:
        tenant = CALLER.get().tenant
        if not session:
            return named and companions.get(self._db, tenant, named).name
        own = sessions.get(self._db, tenant, session).companion
        if named and named != own:
            raise InvalidCall(f"session {session} belongs to {own or 'no companion'}, not to {named}")
        return own


def _checked(given: tuple[str, ...], mode: Mode) -> tuple[str, ...]:
    scopes = tuple(dict.fromkeys(word for each in given for word in each.replace(",", " ").split()))
    if given and not scopes:
        raise InvalidCall("a scope is empty; leave it out for a token that may use every tool")
    globs = [each for each in scopes if each not in SCOPES]
    for glob in globs:
        if hint := nearest(glob.lower(), SCOPES) if glob.isalpha() or ":" in glob else "":
            raise InvalidCall(f"{glob} is not a scope{hint}")
    if ("admin" in scopes and (globs or mode == "code")) or any(each.startswith("admin.") for each in globs):
        raise InvalidCall("an admin token can make any other, so it cannot be narrowed; make two tokens")
    named = tuple(each for each in scopes if each != "tools")
    return named if globs else ("tools", *named)


def _end(expires: float | str | None, now: float) -> float | None:
    if expires is None:
        return None
    if not (life := seconds_in(expires, "expires")):
        raise InvalidCall(f"expires must be more than 0 s, got {expires}")
    return now + life


def _facts(token: Token) -> dict[str, Any]:
    expired = token.expires_at is not None and token.expires_at <= time.time()
    return {
        "id": token.id,
        "name": token.name,
        "tenant": token.tenant,
        "companion": token.companion or None,
        "session": token.session or None,
        "scopes": token.scopes,
        "mode": token.mode,
        "status": "revoked" if token.revoked_at else "expired" if expired else "active",
        "created_by": token.created_by,
        "created_at": moment(token.created_at),
        "expires_at": None if token.expires_at is None else moment(token.expires_at),
    }
