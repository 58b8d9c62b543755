"""The console as a front: who is asking, whether they meant to, which page answers, and how it fails."""

from __future__ import annotations

import hmac
from functools import partial
from urllib.parse import quote

from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from ferrule.core.errors import Denied, FerruleError, InvalidCall, code_of
from ferrule.runtime.runtime import Runtime
from ferrule.server.console import assets, live
from ferrule.server.console.pages import page_routes
from ferrule.server.console.routes import match
from ferrule.server.console.visit import Visit
from ferrule.server.guards.body import UPLOADS
from ferrule.server.replies import Refusal, to_json

MAX_UPLOAD = 256 * 1024 * 1024
MAX_FIELD = 4 * 1024 * 1024
MAX_FIELDS = 5000

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    "content-security-policy": _POLICY,
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "cache-control": "no-store",
}
_STATUSES = {"not_found": 404, "denied": 403, "conflict": 409, "unavailable": 503}


class Console:
    def __init__(self, runtime: Runtime, nothing_here: str) -> None:
        self._runtime, self._nothing_here = runtime, nothing_here
        self._routes = [*assets.routes, *page_routes()]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        visit = Visit(self._runtime, Request(scope, receive))
        try:
            response = await self._answer(visit)
        except FerruleError as error:
            response = _problem(visit, str(error), _STATUSES.get(code_of(error), 422))
        finally:
            await visit.form.close()
        if visit.scripted:
            response = _for_script(response)
        for name, value in _HEADERS.items():
            response.headers.setdefault(name, value)
        await response(scope, receive, send)

    async def _answer(self, visit: Visit) -> Response:
        request = visit.request
        if not (found := match(self._routes, request.method, visit.path)):
            if not visit.scripted and "text/html" not in request.headers.get("accept", ""):
                raise Refusal(404, "not_found", self._nothing_here)
            return _problem(visit, "there is no page at this address", 404)
        route, parts = found
        page = partial(route.handler, visit, **parts)
        if route.public:
            return await page()
        if request.method == "POST":
            await _read_form(visit)
        elif visit.streaming and not visit.sign_in:
            return Response('data: {"signed_out":true}\n\n', media_type="text/event-stream")
        elif visit.streaming:
            return live.stream(visit, page)
        elif not visit.sign_in:
            wanted = quote(f"{visit.path}?{request.url.query}".removesuffix("?"), safe="")
            return visit.set_cookie(visit.redirect("/sign-in"), "wanted", wanted[:2000], 3600)
        visit.waiting = await visit.admin("approvals.count")
        return await page()


async def _read_form(visit: Visit) -> None:
    """Only of a signed-in person, and only if it came from one of their own pages."""
    request, _ = visit.request, visit.principal
    if request.scope["path"] in UPLOADS:
        _check_csrf(visit, request.headers.get("ferrule-csrf", ""))
        length = request.headers.get("content-length", "")
        if not length.isdecimal() or len(length) > 18 or int(length) > MAX_UPLOAD:
            raise InvalidCall(f"an upload must state its length, of at most {MAX_UPLOAD >> 20} MiB")
    try:
        visit.form = await request.form(max_fields=MAX_FIELDS, max_part_size=MAX_FIELD)
    except (HTTPException, ValueError, MultiPartException) as error:
        raise InvalidCall(f"the form cannot be read: {error}") from None
    _check_csrf(visit, request.headers.get("ferrule-csrf") or visit.text("csrf"))


def _check_csrf(visit: Visit, given: str) -> None:
    if not hmac.compare_digest(given.encode(errors="replace"), visit.csrf.encode()):
        raise Denied("this form is not from your present sign-in; load the page again")


def _problem(visit: Visit, message: str, status: int) -> Response:
    if visit.scripted:
        return Response(to_json({"error": message}), media_type="application/json")
    return visit.render("problem.html", status=status, message=message, code=status)


def _for_script(response: Response) -> Response:
    """A redirect or a page as a document, since the script, and not the browser, is to act on it."""
    if location := response.headers.get("location"):
        document = {"location": location}
    elif response.media_type == "text/html":
        document = {"html": bytes(response.body).decode()}
    else:
        return response
    wrapped = Response(to_json(document), media_type="application/json")
    wrapped.raw_headers += [each for each in response.raw_headers if each[0] == b"set-cookie"]
    return wrapped
