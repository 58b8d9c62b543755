"""What an API's reply means: a result, a plain failure, or an outcome that nobody knows."""

from __future__ import annotations

import re
from typing import Any

from ferrule.core.errors import FerruleError, OutcomeUnknown, ToolFailed, Unavailable
from ferrule.services._web.messages import Reply
from ferrule.services.connectors import mail
from ferrule.services.connectors.manifest import Endpoint, Failure, Manifest

MAX_QUOTED = 500

# GitHub's secondary limit and Google's per-user one answer 403, and may say so in the body alone.
_RATE_LIMITED = re.compile(r'secondary rate limit|"(userR|r)ateLimitExceeded"')


def result_of(manifest: Manifest, endpoint: Endpoint, reply: Reply) -> Any:
    doubtful = OutcomeUnknown if endpoint.true_effect == "once" else ToolFailed
    answered = f"{manifest.id} answered {reply.status}"
    if reply.status >= 400:
        raise _refusal(answered, reply, doubtful)
    if reply.note or reply.status >= 300:
        raise doubtful(f"{answered}, but {reply.note or 'gave no result'}")
    data = reply.json() if _is_json(reply) else None
    if manifest.failure:
        _check(manifest.id, manifest.failure, data, doubtful)
    if data is None:
        return reply.body or None
    return mail.readable(data) if endpoint.returns == "mail" else data


def _is_json(reply: Reply) -> bool:
    """A file that GitHub gives raw is text, though its media type may end in +json."""
    kind = reply.headers.get("content-type", "").lower()
    return "json" in kind and ".raw" not in kind


def _refusal(answered: str, reply: Reply, doubtful: type[FerruleError]) -> FerruleError:
    body = reply.body if isinstance(reply.body, str) else ""
    said = " ".join(body[:MAX_QUOTED].split())
    message = f"{answered}: {said}" if said else answered
    wait, spent = reply.headers.get("retry-after"), reply.headers.get("x-ratelimit-remaining") == "0"
    limited = reply.status == 429 or (reply.status == 403 and (wait or spent or _RATE_LIMITED.search(body)))
    if limited or (reply.status == 503 and wait):
        if wait:
            message += f" (Retry-After: {wait[:40]})"
        elif spent and (reset := reply.headers.get("x-ratelimit-reset")):
            message += f" (X-RateLimit-Reset: {reset[:40]})"
        return Unavailable(message)
    # A server that broke, or a gateway that gave up on it, does not say how far the work had got.
    return (doubtful if reply.status >= 500 and reply.status != 501 else ToolFailed)(message)


def _check(id: str, failure: Failure, data: Any, doubtful: type[FerruleError]) -> None:
    if not isinstance(data, dict) or failure.unless not in data:
        raise doubtful(f"{id} answered without `{failure.unless}`, which says whether the call worked")
    if not data[failure.unless]:
        said = str(data.get(failure.message, "it gave no reason"))[:MAX_QUOTED]
        rest = {key: value for key, value in data.items() if key not in (failure.unless, failure.message)}
        details = f" {str(rest)[:MAX_QUOTED]}" if rest else ""
        plain = Unavailable if said in failure.unavailable else ToolFailed
        raise (doubtful if said in failure.unknown else plain)(f"{id} failed: {said}{details}")
