"""One attempt at one message, through Apprise. No text of a caller's ever becomes part of a URL."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from ferrule.core.errors import Denied, InvalidCall
from ferrule.core.extras import require
from ferrule.core.secrets import scrub
from ferrule.core.texts import NOT_TEXT
from ferrule.services.base import NotSetUp
from ferrule.services.notify.evidence import gathered

MAX_TITLE = 200
SUBJECT = 78
READ_TIMEOUT_S = 30

# Apprise splits a recipient at commas, spaces and brackets, and some services put it in a path.
_RECIPIENT = re.compile(r"(?!.*\.\.)[\w#@+!-][\w@+.:=-]*")
_ADDRESS = re.compile(r"[\w+=-][\w+.=-]*@[\w-]+(\.[\w-]+)*", re.ASCII)
_MAIL = ("mailto", "mailtos")
_WEBHOOKS = ("json", "jsons", "form", "forms", "xml", "xmls")


@dataclass(frozen=True, slots=True)
class Message:
    title: str
    body: str
    recipient: str = ""


def deliver(channel: str, url: str, message: Message, allowed: Sequence[str] | None = None) -> None:
    """Blocks. Raises `OutcomeUnknown` unless it is known whether the message was taken."""
    require("notify", "the notify service")
    import apprise

    if not message.body.strip() or NOT_TEXT.search(message.title + message.body):
        raise InvalidCall("notify.send: message must be text, and not blank")
    with gathered() as evidence:
        if not (parts := apprise.plugins.url_to_dict(url.strip())):  # type: ignore[no-untyped-call]
            raise _not_a_url(channel)
        if message.recipient:
            _address(channel, parts, message.recipient, allowed)
        # On this thread, and to the URL's own host.
        asset = apprise.AppriseAsset(async_mode=False, service_timeout=0, http_redirects=False)
        parts.setdefault("rto", READ_TIMEOUT_S)
        if parts["schema"] in _MAIL:
            parts.setdefault("cto", READ_TIMEOUT_S)  # for mail, this one covers every wait
        if (receiver := apprise.Apprise.instantiate(parts, asset=asset)) is None:
            raise _not_a_url(channel)
        # A second attempt could deliver twice, and an optional receiver's failure reads as success.
        receiver.retry, receiver.optional = 0, False
        body = scrub(message.body)
        title = scrub(message.title) or (body.strip().splitlines()[0][:SUBJECT] * (parts["schema"] in _MAIL))
        line = " ".join("".join(c if c.isprintable() else " " for c in title).split())[:MAX_TITLE]
        if not apprise.Apprise(receiver, asset=asset).notify(body, line, body_format="text"):
            raise evidence.failure(channel)


def _address(channel: str, parts: dict[str, Any], recipient: str, allowed: Sequence[str] | None) -> None:
    from apprise.plugins import N_MGR

    addressed = "targets" in N_MGR[parts["schema"]].template_tokens
    shape = _ADDRESS if parts["schema"] in _MAIL else _RECIPIENT
    if not (shape.fullmatch(recipient) if addressed else recipient.isprintable()):
        raise InvalidCall(f"notify.send: recipient must be one plain address or name, got {recipient[:80]!r}")
    if allowed is not None:
        fits = any(fnmatchcase(recipient.lower(), pattern.lower()) for pattern in allowed)
    else:
        named = re.findall(r"[^\s,;<>]+", " ".join(parts.get("targets") or ()).lower()) if addressed else []
        fits = not named or recipient.lower() in named
    if not fits:
        raise Denied(
            f"channel {channel} does not send to {recipient}. Leave recipient empty for the channel's own, "
            f"or allow it in recipients under [services.notify.channels.{channel}]"
        )
    if addressed:
        parts["targets"] = [recipient]
    elif parts["schema"] in _WEBHOOKS:
        parts["payload"] = {**parts.get("payload", {}), "recipient": recipient}


def _not_a_url(channel: str) -> NotSetUp:
    return NotSetUp(
        f"channel {channel} is not set up: its credential is not a URL that Apprise can use. "
        f"Store one such as mailtos://… or slack://… with: ferrule credentials set notify.{channel}"
    )
