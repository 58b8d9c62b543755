"""What a server's failure means: whether to try again, and what to tell the user."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ferrule.core.errors import FerruleError, GenerationError
from ferrule.core.secrets import scrub
from ferrule.models.contract import ContextOverflow, ModelRequest, ModelUnavailable
from ferrule.models.endpoint import Endpoint

MAX_QUOTED = 500

_OVERFLOW = re.compile(
    r"context[ _](length|window|size|limit)|(prompt|input) is too long|too many (input )?tokens"
    r"|input token count.{0,40}exceeds|maximum (prompt|model) length|request_too_large"
)
# OpenAI's 429 for one request that is larger than a whole minute's allowance. No wait would help.
_OVER_THE_RATE = re.compile(r"request too large for")
_TOO_MUCH_MEDIA = re.compile(r"many-images? request|too much media")
_REPLY_LIMIT = re.compile(
    r"\b([1-9]\d{0,8})(?:, which is the maximum allowed number of output| completion tokens, whereas)"
)
_NO_CREDIT = re.compile(
    r"insufficient[ _](quota|balance|credits)|credit balance|billing_|spend(ing)?[ _]limit|api usage limits"
)
_BAD_KEY = re.compile(r"api[ _-]key.{0,20}(invalid|not valid|expired)|(invalid|incorrect)[ _]api[ _-]key")
_NO_MODEL = re.compile(r"model_not_found|not a valid model|(invalid|unknown) model|model not exist")
_FILTERED = re.compile(r"content_filter|content_policy_violation|invalid_prompt")
_MEDIA = re.compile(r"image|audio|video|vision|multi-?modal|\bfile|pdf|document|content.{0,30}string")
# llama.cpp answers 500 to a request that it will never take.
_UNSUPPORTED = re.compile(r"not support|unsupported|requires --|roles must alternate")
_STATUS_OF_TYPE = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "permission_error": 403,
    "not_found_error": 404,
}


class Failure(Exception):
    """One attempt that gave no reply. It has no status if the connection failed or the reply broke off."""

    def __init__(
        self, body: str, status: int | None = None, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(status)
        self.status = status
        self.wait_s = retry_after(headers) if headers else None
        self._should_retry = headers.get("x-should-retry") if headers else None
        self.body = body
        self.text = body[:8000].lower()
        self.billable = status in (None, 200, 504, 524)
        """Whether the model may have started work. Behind a gateway that timed out, it may."""

    @classmethod
    def check(cls, document: Any) -> None:
        """Raise the error that came inside a 200, as it does once a server has begun its answer."""
        if error := document.get("error"):
            details = error if isinstance(error, dict) else {}
            code = str(details.get("code"))
            status = int(code) if re.fullmatch(r"[45]\d\d", code) else None
            failure = cls(json.dumps(document), status or _STATUS_OF_TYPE.get(str(details.get("type")), 500))
            failure.billable = (failure.status or 0) >= 500
            raise failure

    @property
    def overflow(self) -> bool:
        words = _OVER_THE_RATE if self.status == 429 else _OVERFLOW
        return self.status == 413 or (self.status is not None and bool(words.search(self.text)))

    @property
    def reply_limit(self) -> int | None:
        """The most tokens that the model can write, if the request asked for more."""
        return int(found[1]) if (found := _REPLY_LIMIT.search(self.text)) else None

    @property
    def filtered(self) -> bool:
        return self.status == 400 and bool(_FILTERED.search(self.text))

    @property
    def rejected(self) -> bool:
        """Whether the server objects to something in the request's form."""
        if self.overflow or _NO_CREDIT.search(self.text) or _BAD_KEY.search(self.text):
            return False
        if self.status == 404:
            return "no endpoints found that" in self.text
        return self.status in (400, 422, 501) or (self.status == 500 and bool(_UNSUPPORTED.search(self.text)))

    @property
    def passing(self) -> bool:
        """Whether the same request may succeed later."""
        if self.overflow or self.rejected or _NO_CREDIT.search(self.text):
            return False
        if self._should_retry in ("true", "false"):
            return self._should_retry == "true"
        return self.status is None or self.status in (408, 409, 429) or self.status >= 500

    @property
    def said(self) -> str:
        """The server's own words: on one line, short, and without secrets."""
        try:
            words = _message(json.loads(self.body))
        except (ValueError, RecursionError):
            words = self.body
        printable = "".join(c if c.isprintable() else " " for c in scrub(words)[: 4 * MAX_QUOTED])
        return " ".join(printable.split())[:MAX_QUOTED].rstrip(".") or "no reason given"

    def explained(self, endpoint: Endpoint, request: ModelRequest, attempts: int) -> FerruleError:
        said = f"{self.said} (HTTP {self.status})" if self.status not in (None, 200) else self.said
        if self.overflow or (_TOO_MUCH_MEDIA.search(self.text) and _media_is_mostly_old(request)):
            return ContextOverflow(f"{endpoint.model}: the conversation is too long for the model: {said}")
        kinds = sorted({media.kind for message in request.messages for media in message.media})
        if kinds and self.rejected and _MEDIA.search(self.text):
            return GenerationError(
                f"{endpoint.model} did not take the {' or '.join(kinds)} that it was sent: {said}. "
                "Use a model that takes this kind and format of media, or pass text"
            )
        problem, fix = self._advice(endpoint, attempts)
        return ModelUnavailable(f"{endpoint.model}: {endpoint.address} {problem}: {said}. {fix}")

    def _advice(self, endpoint: Endpoint, attempts: int) -> tuple[str, str]:
        status, key, url = self.status, endpoint.key_variable, endpoint.url_variable
        tries = f"{attempts} attempt{'s' * (attempts != 1)}"
        if status is None:
            return f"gave no complete reply in {tries}", f"Check that the server is running, and {url}"
        if status == 402 or _NO_CREDIT.search(self.text):
            return "has no quota left for this account", "Add credit or raise the account's limit"
        if status in (401, 403) and not endpoint.key:
            return "needs a key", f"Set {key}"
        if status == 401 or _BAD_KEY.search(self.text):
            return "refused the key", f"Check {key}"
        if (status == 404 and "model" in self.text) or _NO_MODEL.search(self.text):
            return f"has no model named {endpoint.name}", "Check the name, and that this key may use it"
        if status == 403:
            return "denied access", f"Check that the key in {key} may use this model"
        if status < 400 or status in (404, 405):
            hint = ", which usually ends in /v1" if endpoint.provider == "openai" else ""
            return "did not answer as a model server", f"Check {url}{hint}"
        if status == 429:
            return f"was still limiting the rate after {tries}", "Wait, or run fewer agents at once"
        if self.passing or (status >= 500 and not self.rejected):
            return f"failed in {tries}", "Try again later"
        return "rejected the request", "Check the model's name and the client's options"


def _media_is_mostly_old(request: ModelRequest) -> bool:
    """Whether a summary would make room. It must not take away what the model has yet to see."""
    seen = unseen = 0
    for message in request.messages:
        unseen += len(message.media)
        if message.role == "assistant":
            seen, unseen = seen + unseen, 0
    return seen > unseen


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that the server asks a client to wait, given as a number or a date."""
    from email.utils import mktime_tz, parsedate_tz

    for name, unit in ("retry-after-ms", 0.001), ("retry-after", 1):
        with suppress(ValueError):
            if (seconds := float(headers.get(name, "")) * unit) >= 0:
                return seconds
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(headers.get("retry-after", "")):
            return max(mktime_tz(date) - time.time(), 0)
    return None


def _message(document: Any) -> str:
    if isinstance(document, list) and len(document) == 1:
        return _message(document[0])
    if isinstance(document, dict):
        # OpenRouter keeps the reason in `metadata.raw`, under a message that gives none.
        for key in ("error", "metadata", "raw", "message", "detail"):
            if (inner := document.get(key)) and (key != "metadata" or "raw" in str(inner)):
                return _message(inner)
    return document if isinstance(document, str) else json.dumps(document)
