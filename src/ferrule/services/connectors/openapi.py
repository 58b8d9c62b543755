"""An OpenAPI 3.0 or 3.1 document as a manifest."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from pydantic import ValidationError

from ferrule.core.errors import ConfigError
from ferrule.services._web.messages import METHODS
from ferrule.services.connectors.manifest import PLACEHOLDER, Endpoint, snake_case
from ferrule.services.connectors.references import References, Unsupported

MAX_DESCRIPTION = 1000

_STYLES = {"spaceDelimited": "space", "pipeDelimited": "pipe", "deepObject": "brackets"}
# The specification says that parameters of these names are ignored.
_IGNORED_HEADERS = {"accept", "content-type", "authorization"}
_MALFORMED = (AttributeError, LookupError, TypeError, ValueError, RecursionError)

Node = dict[str, Any]


class Conversion:
    def __init__(self, document: Node, where: str) -> None:
        version = str(document.get("openapi") or document.get("swagger"))
        if not version.startswith(("3.0", "3.1")):
            raise ConfigError(f"{where} is OpenAPI {version[:20]}; convert it to 3.0 or 3.1")
        self._document, self._where, self._references = document, where, References(document)
        self.skipped: dict[str, str] = {}
        """The operations that were left out, and why."""

    def manifest(self, wanted: Callable[[str], bool]) -> Node:
        try:
            info, self._auth = self._document.get("info") or {}, self._find_auth()
            operations = dict(self._operations(wanted))
            found = {
                "id": snake_case(str(info.get("title", "")))[:40],
                "description": str(info.get("title", "")),
                "base_url": _server(self._document),
                "auth": self._auth,
            }
        except Unsupported as why:
            raise ConfigError(f"{self._where}: {why}") from None
        except _MALFORMED as error:
            raise ConfigError(f"{self._where} is not laid out as OpenAPI says: {error!r:.200}") from None
        return found | {"operations": operations, "schemas": self._references.schemas}

    def _operations(self, wanted: Callable[[str], bool]) -> Iterator[tuple[str, Endpoint]]:
        taken: set[str] = set()
        for path, item in (self._document.get("paths") or {}).items():
            try:
                item = self._references.follow(item) if path.startswith("/") else {}
            except Unsupported as why:
                self.skipped[path] = str(why)
                continue
            for method in (each for each in item or () if each.upper() in METHODS):
                name = _free_name(str(item[method].get("operationId") or f"{method} {path}"), method, taken)
                try:
                    if wanted(name):
                        yield name, Endpoint.model_validate(self._endpoint(path, method, item))
                except Unsupported as why:
                    self.skipped[name] = str(why)
                except ValidationError as error:
                    self.skipped[name] = error.errors()[0]["msg"].removeprefix("Value error, ")
                except _MALFORMED as error:
                    self.skipped[name] = f"it is not laid out as OpenAPI says: {error!r:.100}"

    def _endpoint(self, path: str, method: str, item: Node) -> Node:
        operation = item[method]
        own_server = _server(operation) or _server(item)
        if own_server and own_server != _server(self._document):
            raise Unsupported(f"it has a server of its own, {own_server[:100]}")
        words = (str(operation.get(key) or "").strip() for key in ("summary", "description"))
        endpoint: Node = {
            "description": "\n\n".join(dict.fromkeys(filter(None, words)))[:MAX_DESCRIPTION],
            "method": method,
            "path": path,
            "effect": operation.get("x-ferrule-effect"),
            "params": dict(
                self._params([*(item.get("parameters") or ()), *(operation.get("parameters") or ())])
            ),
        }
        if body := self._references.follow(operation.get("requestBody")):
            self._add_body(endpoint, body)
        return endpoint

    def _params(self, listed: list[Node]) -> Iterator[tuple[str, Node]]:
        declared = {(each["in"], str(each["name"])): each for each in map(self._references.follow, listed)}
        taken = set()
        for (place, name), param in declared.items():
            if self._is_the_services(place, name) or (place == "cookie" and not param.get("required")):
                continue
            style = param.get("style")
            if place == "cookie" or style in ("label", "matrix") or "content" in param:
                raise Unsupported(f"its parameter {name} is a cookie, or has a style that is not supported")
            schema = _described(self._references.schema(param.get("schema")), param)
            key = name.removesuffix("[]")
            key = f"{key}_{place}" if key in taken else key
            taken.add(key)
            exploded = param.get("explode", style in (None, "form", "deepObject"))
            written = "repeat" if exploded and style != "deepObject" else _STYLES.get(style, "comma")
            required = place == "path" or bool(param.get("required"))
            slashes = param.get("x-multi-segment") is True
            shared = {"in": place, "as": name, "required": required}
            yield key, shared | {"style": written, "slashes": slashes, "schema": schema}

    def _is_the_services(self, place: str, name: str) -> bool:
        if place == "header" and name.lower() in _IGNORED_HEADERS:
            return True
        auth = self._auth or {}
        return (place, name.lower()) == (auth.get("scheme"), auth.get("name", "").lower())

    def _add_body(self, endpoint: Node, body: Node) -> None:
        content, params = body.get("content") or {}, endpoint["params"]
        kinds = sorted((_encoding(kind), kind) for kind in content)
        usable = [each for wanted in ("json", "form", "text") for each in kinds if each[0] == wanted]
        if not usable:
            if content:
                raise Unsupported(f"its body is {', '.join(content)[:100]}, which is not supported")
            return
        endpoint["encoding"], kind = usable[0]
        if "*" not in kind:
            endpoint["headers"] = {"Content-Type": kind}
        schema = (content[kind] or {}).get("schema")
        properties, required = self._references.fields(schema) or ({}, [])
        if properties and endpoint["encoding"] != "text" and not properties.keys() & params.keys():
            for name, each in properties.items():
                params[name] = {
                    "in": "body",
                    "required": name in required and bool(body.get("required")),
                    "style": "repeat"
                    if endpoint["encoding"] == "json"
                    else self._form_style(content[kind], name),
                    "schema": _described(self._references.schema(each), {}),
                }
            return
        params["request_body" if "body" in params else "body"] = {
            "in": "whole_body",
            "required": bool(body.get("required")),
            "schema": _described(self._references.schema(schema), body),
        }

    @staticmethod
    def _form_style(media: Node, name: str) -> str:
        return _STYLES.get(((media.get("encoding") or {}).get(name) or {}).get("style", ""), "repeat")

    def _find_auth(self) -> Node | None:
        """The first scheme that can be used, those that the document asks for everywhere before the rest."""
        schemes = (self._document.get("components") or {}).get("securitySchemes") or {}
        asked = [name for option in self._document.get("security") or () for name in option]
        for scheme in (
            self._references.follow(schemes[name]) for name in (*asked, *schemes) if name in schemes
        ):
            kind = str(scheme.get("scheme", "")).lower()
            if scheme["type"] == "http" and kind in ("bearer", "basic"):
                return {"scheme": kind}
            if scheme["type"] == "apiKey" and scheme["in"] in ("header", "query"):
                return {"scheme": scheme["in"], "name": scheme["name"]}
            if scheme["type"] in ("oauth2", "openIdConnect"):
                urls = (flow.get("tokenUrl", "") for flow in (scheme.get("flows") or {}).values())
                return {"token_url": next((url for url in urls if "://" in url), None)}
        return None


def _server(node: Node) -> str | None:
    if not node.get("servers"):
        return None
    server = node["servers"][0]
    defaults = {name: str(each["default"]) for name, each in (server.get("variables") or {}).items()}
    return PLACEHOLDER.sub(lambda found: defaults.get(found[1], found[0]), server["url"])


def _free_name(written: str, method: str, taken: set[str]) -> str:
    base = snake_case(written)[:88]
    name = base = base if base[:1].isalpha() else f"{method}_{base}"
    number = 1
    while name in taken:
        name = f"{base}_{(number := number + 1)}"
    taken.add(name)
    return name


def _encoding(media_type: str) -> str:
    kind = media_type.partition(";")[0].strip().lower()
    if kind.endswith(("/json", "+json", "*/*")):
        return "json"
    if kind == "application/x-www-form-urlencoded":
        return "form"
    return "text" if kind.startswith("text/") or kind.endswith("xml") else ""


def _described(schema: Any, holder: Node) -> Node:
    own = schema if isinstance(schema, dict) else {}
    return own | {"description": str(holder["description"])} if holder.get("description") else own
