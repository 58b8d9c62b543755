"""What a connector is. An OpenAPI document is turned into one of these when it is added."""

from __future__ import annotations

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, field_validator, model_validator

from ferrule.core.errors import nearest
from ferrule.services._web.allowed import web_address
from ferrule.services._web.messages import METHODS, SAFE_METHODS
from ferrule.services._web.settings import HEADER_NAME, Placement

Tier = Literal["standard", "licensed", "ext"]
MAX_OPERATIONS = 2000
PLACEHOLDER = re.compile(r"\{([^{}]+)\}")

_ID = re.compile(r"[a-z][a-z0-9_-]{0,39}")
_OPERATION = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,99}")
_KEYWORDS = {
    *("type", "description", "title", "enum", "const", "default", "format", "examples", "deprecated", "$ref"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "allOf", "anyOf", "oneOf"),
    *("minLength", "maxLength", "pattern", "items", "minItems", "maxItems", "uniqueItems", "not"),
    *("properties", "additionalProperties"),
}


def _checked_url(text: str) -> str:
    url = web_address(text)
    if url.raw_query_string or url.fragment or PLACEHOLDER.search(text):
        raise ValueError("it cannot have a query, a fragment or a {placeholder}")
    return str(url)


Address = Annotated[str, AfterValidator(_checked_url)]
HeaderName = Annotated[str, Field(pattern=HEADER_NAME)]


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)


class Param(_Part):
    """Written as a JSON Schema, with these keys among its own; or as just the name of a type."""

    location: Literal["path", "query", "header", "body", "whole_body"] | None = Field(None, alias="in")
    sent_as: str | None = Field(None, alias="as")
    required: bool = False
    style: Literal["repeat", "comma", "space", "pipe", "brackets"] = "repeat"
    """How a list or an object is written in a query or a form."""
    slashes: bool = False
    """Whether a path parameter may span several segments, as a file's path does."""
    shape: dict[str, Any] = Field({}, alias="schema")

    @model_validator(mode="before")
    @classmethod
    def _gather_schema(cls, given: Any) -> Any:
        if isinstance(given, str):
            return {"schema": {"type": given}}
        if not isinstance(given, dict):
            return given
        own = {field.alias or name for name, field in cls.model_fields.items()}
        if strays := sorted(given.keys() - own - _KEYWORDS):
            raise ValueError(f"unknown key {strays[0][:60]}{nearest(strays[0], own | _KEYWORDS)}")
        inline = {key: value for key, value in given.items() if key not in own}
        if isinstance(given.get("required"), list):
            inline["required"] = given["required"]
        kept = {key: value for key, value in given.items() if key not in inline}
        if inline and "schema" in kept:
            raise ValueError(f"{next(iter(inline))} belongs inside schema")
        return {"schema": inline} | kept


class Endpoint(_Part):
    description: str = ""
    method: str = "GET"
    path: str = Field(pattern=r"^/[^?#\s]*$")
    effect: Literal["read", "idempotent", "once"] | None = None
    destructive: bool | None = None
    idempotency_header: HeaderName | None = None
    params: dict[str, Param] = {}
    defaults: dict[str, Any] = {}
    """Sent for the parameters that the caller leaves out."""
    headers: dict[HeaderName, str] = {}
    encoding: Literal["json", "form", "text", "mail"] = "json"
    wrap: str | None = None
    """The key under which the body is nested."""
    returns: Literal["body", "mail"] = "body"

    @field_validator("method")
    @classmethod
    def _known_method(cls, method: str) -> str:
        if method.upper() not in METHODS:
            raise ValueError(f"it should be one of {', '.join(METHODS)}")
        return method.upper()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        in_path = {param.sent_as or name for name, param in self.params.items() if self.place(name) == "path"}
        if odd := in_path ^ set(PLACEHOLDER.findall(self.path)):
            raise ValueError(f"{{{min(odd)}}} must be both in the path and among the params")
        if strays := self.defaults.keys() - self.params.keys():
            raise ValueError(f"there is a default for {min(strays)}, which is not among the params")
        places = [self.place(name) for name in self.params if self.place(name).endswith("body")]
        if len(places) > 1 and "whole_body" in places:
            raise ValueError("a parameter that is the whole body cannot have others beside it")
        if self.encoding == "text" and places != ["whole_body"]:
            raise ValueError("encoding: text needs one parameter with `in: whole_body`")
        if self.effect == "read" and self.method in ("PUT", "PATCH", "DELETE"):
            raise ValueError(f"a {self.method} changes something, so its effect cannot be read")
        return self

    def place(self, name: str) -> str:
        param = self.params[name]
        if param.location:
            return param.location
        if f"{{{param.sent_as or name}}}" in self.path:
            return "path"
        return "body" if self.method in ("POST", "PUT", "PATCH") else "query"

    @property
    def true_effect(self) -> str:
        """A PUT or DELETE is `once` too: repeated later, it would undo what others did meanwhile."""
        if self.effect:
            return self.effect
        return "read" if self.method in SAFE_METHODS else "idempotent" if self.idempotency_header else "once"


class Auth(Placement):
    token_url: Address | None = None
    """Where OAuth client details, stored as the credential, are exchanged for an access token."""


class Failure(_Part):
    """For an API that reports failure inside a 200."""

    unless: str
    """The field that is true on success."""
    message: str = "error"
    unknown: list[str] = []
    """The messages after which the call may have taken effect all the same."""
    unavailable: list[str] = []
    """The messages which say that nothing was done, and that a later call may work."""


class Manifest(_Part):
    id: str
    description: str = ""
    tier: Tier = "standard"
    base_url: Address
    auth: Auth | None = None
    headers: dict[HeaderName, str] = {}
    failure: Failure | None = None
    operations: dict[str, Endpoint] = Field(min_length=1, max_length=MAX_OPERATIONS)
    schemas: dict[str, Any] = {}
    """What `{"$ref": "#/$defs/NAME"}` refers to."""

    @field_validator("id")
    @classmethod
    def _usable_id(cls, id: str) -> str:
        if not _ID.fullmatch(id) or id in ("standard", "licensed", "ext"):
            raise ValueError(
                "it should be up to 40 lower-case letters, digits, - or _, and not a tier's name"
            )
        return id

    @field_validator("operations")
    @classmethod
    def _usable_names(cls, operations: dict[str, Endpoint]) -> dict[str, Endpoint]:
        for name in operations:
            if not _OPERATION.fullmatch(name):
                raise ValueError(f"{name[:100]!r} should be a letter, then letters, digits or _")
        return operations

    def stored(self) -> str:
        return self.model_dump_json(by_alias=True, exclude_defaults=True)

    @property
    def prefix(self) -> str:
        return f"connector.{self.id}" if self.tier == "standard" else f"connector.{self.tier}.{self.id}"


def snake_case(text: str) -> str:
    parted = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", "_", text)
    return re.sub(r"[^a-z0-9]+", "_", parted.lower()).strip("_")
