import json
from urllib.parse import parse_qs

import pytest
import yaml

from ferrule.core.errors import ConfigError, InvalidCall
from ferrule.services.connectors.reading import read_manifest

PETS = """
openapi: 3.0.3
info: {title: Pet Store, version: 2026-01-31}
servers: [{url: "https://{region}.pets.test/v1", variables: {region: {default: eu}}}]
paths:
  /pets:
    get:
      operationId: listPets
      parameters:
        - {name: tags, in: query, explode: false, schema: {type: array, items: {type: string}}}
        - {name: "ids[]", in: query, schema: {type: array, items: {type: integer}}}
        - {name: filter, in: query, style: deepObject, schema: {type: object}}
        - {name: country, in: query, schema: {enum: [NO, on, 2026-01-31]}}
        - {name: api_key, in: query, required: true, schema: {type: string}}
      responses: {200: {description: ok}}
    post:
      operationId: pets/create
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Pet"}}}
  /pets/{name}:
    parameters: [{$ref: "#/components/parameters/Name"}]
    put:
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/Pet"}}}
    post:
      operationId: feed
      requestBody:
        content: {application/x-www-form-urlencoded: {schema: {properties: {food: {type: string}}}}}
    patch:
      operationId: remote
      requestBody: {content: {application/json: {schema: {$ref: "REMOTE/pet.json"}}}}
    delete:
      operationId: photo
      requestBody: {content: {multipart/form-data: {}}}
components:
  securitySchemes: {key: {type: apiKey, in: query, name: api_key}}
  parameters: {Name: {name: name, in: path, required: true, schema: {type: string}}}
  schemas:
    Pet:
      type: object
      required: [id, name]
      properties:
        id: {type: integer, readOnly: true}
        name: {type: string}
        age: {type: number, minimum: 0, exclusiveMinimum: true, nullable: true}
        mother: {$ref: "#/components/schemas/Pet"}
"""
MANIFEST = "id: a\nbase_url: https://a.test\noperations:\n  b:\n    path: /b\n"


async def test_an_openapi_document_becomes_operations(connect, site):
    call, site.routes["*"] = await connect(document=PETS.replace("REMOTE", site.url)), {}
    assert call.added.operations == {
        f"connector.pet_store.{name}": effect
        for name, effect in {
            "list_pets": "read",
            "pets_create": "once",
            "put_pets_name": "once",
            "feed": "once",
        }.items()
    }
    assert "never fetched" in call.added.skipped["remote"]
    assert "multipart" in call.added.skipped["photo"]
    assert site.connections == 0
    await call("list_pets", tags=["a", "b"], ids=[1, 2], filter={"wild": False}, country="NO")
    await call("pets_create", name="Rex", age=None, mother={"name": "Bo"})
    await call("put_pets_name", name="Rex", body={"name": "Max"})
    await call("feed", name="Rex", food="a&b")
    listed, created, put, fed = site.seen
    assert listed.query == {
        "tags": ["a,b"],
        "ids[]": ["1", "2"],
        "filter[wild]": ["false"],
        "country": ["NO"],
        "api_key": ["the-secret"],
    }
    assert created.json == {"name": "Rex", "age": None, "mother": {"name": "Bo"}}
    assert (put.path, put.json) == ("/api/pets/Rex", {"name": "Max"})
    assert parse_qs(fed.body.decode()) == {"food": ["a&b"]}
    with pytest.raises(InvalidCall, match=r"mother\.age"):
        await call("pets_create", name="Rex", mother={"name": "Bo", "age": 0})


async def test_fastapis_own_document_is_read(connect, site):
    from fastapi import FastAPI
    from pydantic import BaseModel

    class Note(BaseModel):
        text: str
        stars: int | None = None

    app = FastAPI(title="Notes")

    @app.post("/notes/{book}", operation_id="write")
    def write(book: int, note: Note, draft: bool = False): ...

    call, site.routes["*"] = await connect(document=json.dumps(app.openapi())), {}
    await call("write", book=3, text="hi", draft=True)
    assert (site.seen[0].target, site.seen[0].json) == ("/api/notes/3?draft=true", {"text": "hi"})
    with pytest.raises(InvalidCall, match="stars"):
        await call("write", book=3, text="hi", stars="many")


def test_only_keeps_what_it_matches():
    manifest, skipped = read_manifest(PETS, "pets.yaml", {}, ["list_*"])
    assert (manifest.base_url, list(manifest.operations), skipped) == (
        "https://eu.pets.test/v1",
        ["list_pets"],
        {},
    )


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("dump", [yaml.safe_dump, json.dumps])
async def test_a_file_reads_alike_however_it_was_saved(runtime, tmp_path, encoding, dump):
    text = dump(yaml.safe_load(MANIFEST) | {"description": "cafe"}, indent=2).replace("cafe", "café")
    (tmp_path / "a.txt").write_text(text, encoding, newline="\r\n")
    assert (await runtime.admin("connectors.add", source="a.txt")).description == "café"


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("", "neither a manifest"),
        ('// Mine\n{\n"id": "a"}', "cannot have comments"),
        (f"```yaml\n{MANIFEST}```", "Markdown fence"),
        (MANIFEST.replace(": ", ":\u00a0", 1), "no-break spaces"),
        (MANIFEST + "\tmethod: GET", "a.yaml:6: .* not tabs"),
        (MANIFEST + "    path: /c", "a.yaml:6: .* path is given twice"),
        (MANIFEST + "    metod: POST", "operations.b.metod; did you mean method"),
        (MANIFEST + "    params: {c: {requird: true}}", "did you mean required"),
        (MANIFEST + "    params: {c: text}", "operations.b: its schema is not valid"),
        (MANIFEST + "    params: {c: {$ref: 'https://a.test/c'}}", "nothing is fetched"),
        (MANIFEST + "    method: DELETE\n    effect: read", "cannot be read"),
        (MANIFEST.replace("/b", "/{c}"), "{c} must be both in the path"),
        (MANIFEST + "description: !!python/name:print", "not valid YAML"),
        ('{"id":\n a}', "a.yaml:2: it is not valid JSON"),
        ("swagger: '2.0'", "convert it to 3.0 or 3.1"),
        ("openapi: 3.1.0\npaths: {/a: {get: {}}}", "--base-url"),
        ("openapi: 3.1.0\npaths: [1]", "not laid out"),
        pytest.param("a: " + "[" * 150 + "]" * 150, "nested more than", id="deep"),
        ("a: &a [*a]", "aliases expanded"),
    ],
)
def test_a_mistake_is_named(text, problem):
    with pytest.raises(ConfigError, match=problem):
        read_manifest(text, "a.yaml", {})


def test_schemas_that_each_name_the_next_twice_are_read():
    parts = {f"S{n}": {"allOf": [{"$ref": f"#/parts/S{n + 1}"}] * 2} for n in range(40)}
    parts["S40"] = {"properties": {"name": {"type": "string"}}, "required": ["name"]}
    body = {"required": True, "content": {"application/json": {"schema": {"$ref": "#/parts/S0"}}}}
    document = {"openapi": "3.1.0", "parts": parts, "paths": {"/a": {"post": {"requestBody": body}}}}
    manifest, _ = read_manifest(json.dumps(document), "a.json", {"id": "a", "base_url": "https://a.test"})
    assert manifest.operations["post_a"].params["name"].required


@pytest.mark.parametrize(
    "more",
    [
        '"info": {"title": "\\ud800"}',
        '"components": {"securitySchemes": [1]}',
        '"parts": {"A": {"properties": "a"}}',
        '"parts": {"A": ' + '{"not": ' * 220 + "{}" + "}" * 221,
    ],
    ids=["half a character", "schemes in a list", "properties as text", "too deep to read back"],
)
def test_a_document_that_could_not_be_used_or_stored_is_refused_plainly(more):
    body = {"content": {"application/json": {"schema": {"$ref": "#/parts/A"}}}}
    paths = {"/a": {"post": {"requestBody": body} if "parts" in more else {}}}
    text = f'{{"openapi": "3.1.0", "paths": {json.dumps(paths)}, {more}}}'
    with pytest.raises(ConfigError, match=r"nested too deep|not laid out"):
        read_manifest(text, "a.json", {"id": "a", "base_url": "https://a.test"})
