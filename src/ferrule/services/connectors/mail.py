"""Mail as Gmail's API takes and gives it, so that a caller deals in plain fields."""

from __future__ import annotations

import base64
import re
from collections.abc import Iterator
from contextlib import suppress
from email.errors import HeaderParseError, NonASCIILocalPartDefect
from email.headerregistry import Address
from email.message import EmailMessage
from email.policy import SMTP
from typing import Any

from ferrule.core.errors import InvalidCall
from ferrule.services._web.messages import decoded

_ADDRESSES = {"from": "From", "to": "To", "cc": "Cc", "bcc": "Bcc", "reply_to": "Reply-To"}
_FIELDS = {*_ADDRESSES, "subject", "in_reply_to", "text", "html"}
_SHOWN = ("from", "to", "cc", "bcc", "reply-to", "subject", "date", "message-id")
_BREAKS = re.compile(r"[\x00-\x08\x0a-\x1f\x7f\x85\u2028\u2029]")
_MESSAGE_ID = re.compile(r"<?([!-;=?-~]{1,900})>?")
_WORD_BYTES = 42


def composed(fields: dict[str, Any]) -> dict[str, Any]:
    """The mail's own fields become an RFC 2822 message under `raw`. The others stay beside it."""
    message = EmailMessage(SMTP.clone(cte_type="7bit", refold_source="none"))
    for name, header in _ADDRESSES.items():
        if given := fields.get(name):
            message[header] = [
                _address(name, each) for each in ([given] if isinstance(given, str) else given)
            ]
    if subject := fields.get("subject"):
        message.set_raw("Subject", _encoded(_one_line("subject", subject)))
    if parent := fields.get("in_reply_to"):
        if not (found := _MESSAGE_ID.fullmatch(parent)):
            raise InvalidCall("in_reply_to must be one Message-ID, such as <id@example.com>")
        for header in ("In-Reply-To", "References"):
            message.set_raw(header, f"<{found[1]}>")
    message.set_content(fields.get("text") or "")
    if html := fields.get("html"):
        message.add_alternative(html, subtype="html")
    others = {name: value for name, value in fields.items() if name not in _FIELDS}
    return others | {"raw": base64.urlsafe_b64encode(message.as_bytes()).decode()}


def readable(resource: Any) -> Any:
    """A message, or a thread of them, with its tree of base64 parts replaced by what they say."""
    if isinstance(resource, dict) and isinstance(resource.get("messages"), list):
        return resource | {"messages": [readable(each) for each in resource["messages"]]}
    if not isinstance(resource, dict) or not isinstance(payload := resource.get("payload"), dict):
        return resource
    headers, parts = _headers(payload), list(_leaves(payload))
    found = {key: value for key, value in resource.items() if key != "payload"}
    found |= {name.replace("-", "_"): headers[name] for name in _SHOWN if name in headers}
    for name, kind in (("text", "text/plain"), ("html", "text/html")):
        texts = [_text(each) for each in parts if each.get("mimeType") == kind and not each.get("filename")]
        found[name] = "\n".join(texts) or None
    found["attachments"] = [
        {"filename": each.get("filename", ""), "mimeType": each.get("mimeType"), **each.get("body", {})}
        for each in parts
        if each.get("filename") or "attachmentId" in each.get("body", {})  # an inline picture, or a long text
    ]
    return found


def _one_line(name: str, text: str) -> str:
    if _BREAKS.search(text):
        raise InvalidCall(f"{name} cannot hold a line break or another control character")
    return text


def _address(name: str, text: str) -> Address:
    """One address, so that a policy on the list sees every recipient."""
    if "=?" not in _one_line(name, text):
        try:
            header: Any = SMTP.header_factory("To", text)
            (found,) = header.addresses
            if not any(isinstance(each, NonASCIILocalPartDefect) for each in header.defects):
                plain = Address(found.display_name, found.username, found.domain.encode("idna").decode())
                if found.username and found.domain and not _BREAKS.search(str(plain)) and not header.defects:
                    return plain
        except (ValueError, IndexError, AttributeError, HeaderParseError):
            pass
    raise InvalidCall(f"{name}: {text[:100]!r} is not one mail address, such as Name <name@example.com>")


def _encoded(text: str) -> str:
    """By hand, since `email` would decode text that looks like an encoded word, line breaks and all."""
    if text.isascii() and "=?" not in text and len(text) < 900:
        return text
    words = [b""]
    for character in map(str.encode, text):
        if len(words[-1] + character) > _WORD_BYTES:
            words.append(b"")
        words[-1] += character
    return "\n ".join(f"=?utf-8?b?{base64.b64encode(word).decode()}?=" for word in words)


def _leaves(part: dict[str, Any]) -> Iterator[dict[str, Any]]:
    if not part.get("parts"):
        yield part
    for each in part.get("parts") or ():
        yield from _leaves(each)


def _headers(part: dict[str, Any]) -> dict[str, str]:
    return {each["name"].lower(): each["value"] for each in part.get("headers") or ()}


def _text(part: dict[str, Any]) -> str:
    data = base64.urlsafe_b64decode(part.get("body", {}).get("data", "") + "==")
    # Gmail often gives UTF-8 under a header that still names the sender's charset.
    with suppress(UnicodeDecodeError):
        if not data.isascii():
            return data.decode()
    text = decoded(data, _headers(part).get("content-type", "text/plain"))
    return text if isinstance(text, str) else text.decode(errors="replace")
