"""Finds a request's route, reads its query, and turns what the route could not find into a status."""

from __future__ import annotations

from typing import Any
from urllib.parse import parse_qsl, unquote

from pydantic import ValidationError
from starlette.types import Receive, Scope, Send

from ferrule.core.errors import ConfigError, Conflict, InvalidCall, NotFound, Unavailable, code_of
from ferrule.core.response import describe
from ferrule.runtime.runtime import Runtime
from ferrule.runtime.server_settings import ServerSettings
from ferrule.server.asked import in_mode
from ferrule.server.replies import Refusal, send_json
from ferrule.server.rest import outcomes
from ferrule.server.rest.request import Request, bad_request
from ferrule.server.rest.routes import ROUTES, Route

_STATUSES = ((NotFound, 404), (InvalidCall, 400), (Conflict, 409), (ConfigError, 409))


class Rest:
    def __init__(self, runtime: Runtime, settings: ServerSettings) -> None:
        self._runtime, self._settings = runtime, settings
        self._routes: dict[tuple[str, ...], dict[str, Route]] = {}
        for route in ROUTES:
            self._routes.setdefault(_split(route.path)[0], {})[route.method] = route

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        shape, subject = _split(scope["raw_path"].decode("latin-1"))  # raw, as a name may hold a slash
        route = self._route(shape, scope["method"])
        principal = in_mode(scope["principal"], scope["query_string"])
        given = (
            dict(parse_qsl(scope["query_string"].decode(errors="replace"))) if scope["query_string"] else {}
        )
        access, query = self._runtime.access(principal), _query(route, given)
        try:
            await route.handler(
                Request(self._runtime, self._settings, access, scope, receive, send, subject, query)
            )
        except (NotFound, InvalidCall, Conflict, ConfigError) as error:
            status = next(status for kind, status in _STATUSES if isinstance(error, kind))
            raise Refusal(status, code_of(error), describe(error)) from None
        except Unavailable as error:
            if type(error) is Unavailable:
                raise
            outcome = outcomes.failed(error, None)  # the tool's server could not be asked for its tools
            await send_json(send, outcome.status, outcome.document)

    def _route(self, shape: tuple[str, ...], method: str) -> Route:
        if (methods := self._routes.get(shape)) is None:
            raise Refusal(404, "not_found", "there is no such route; /v1/openapi.json describes them all")
        if route := methods.get(method):
            return route
        allowed = ", ".join(methods)
        raise Refusal(405, "wrong_method", f"this route takes {allowed}", (b"allow", allowed.encode()))


def _split(path: str) -> tuple[tuple[str, ...], str]:
    """The path with its third part blank, and that part."""
    parts, subject = path.strip("/").split("/"), ""
    if len(parts) > 2:
        subject, parts[2] = unquote(parts[2]), ""
    return tuple(parts), subject


def _query(route: Route, given: dict[str, str]) -> Any:
    try:
        return route.query and route.query.model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        raise bad_request(f"{first['loc'][0]} in the query: {first['msg']}") from None
