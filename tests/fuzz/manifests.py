"""A connector's document is refused with `ConfigError` or can be stored whole, and an argument stays text.

Whatever a value holds, the host and the path's segments are the manifest's, and a server that decodes the
request gets the value back.
"""

import json
from contextlib import suppress
from urllib.parse import parse_qsl, unquote, urlsplit

from ferrule.core.errors import ConfigError, InvalidCall
from ferrule.services.connectors.encoding import request_for
from ferrule.services.connectors.manifest import Manifest
from ferrule.services.connectors.reading import read_manifest

MODULES = ["ferrule.services.connectors.reading", "ferrule.services.connectors.encoding"]
SHOP = """
id: shop
base_url: https://api.example.com/v1
operations:
  note:
    method: POST
    path: /orders/{id}/notes
    params: {id: string, q: {type: string, in: query}, text: string}
"""
MANIFEST, _ = read_manifest(SHOP, "shop.yaml", {})


def check(data):
    text = data.decode(errors="replace")
    with suppress(ConfigError):
        manifest, _ = read_manifest(text, "a.yaml", {"id": "a"})
        assert Manifest.model_validate_json(manifest.stored()) == manifest
    try:
        request = request_for(
            MANIFEST, MANIFEST.operations["note"], dict.fromkeys(("id", "q", "text"), text), ""
        )
    except InvalidCall:
        assert not text or "." in text
        return
    url = urlsplit(str(request.url))
    assert (url.netloc, url.fragment) == ("api.example.com", "")
    assert [unquote(each) for each in url.path.split("/")] == ["", "v1", "orders", text, "notes"]
    assert parse_qsl(url.query) == [("q", text)]
    assert json.loads(request.body) == {"text": text}


SEEDS = [
    SHOP.encode(),
    b"a/b?c=d&e#f %2e{id}",
    b"..",
    b"""{"openapi": "3.1.0", "servers": [{"url": "https://api.example.com"}],
    "components": {"schemas": {"A": {"type": "object", "properties": {"b": {"type": "string"}}}}},
    "paths": {"/a/{id}": {"post": {"operationId": "addA",
    "parameters": [{"name": "id", "in": "path", "schema": {"type": "integer"}}],
    "requestBody": {"content": {"application/json": {"schema": {"$ref": "#/components/schemas/A"}}}}}}}}""",
    b"openapi: 3.0.3\nservers: [{url: 'https://example.com'}]\npaths: {/a: &a {get: {}}, /b: {<<: *a}}",
]
