"""From a bundled name, a file or a document's text to a manifest that has been checked."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ferrule.core.errors import ConfigError, nearest
from ferrule.core.texts import read_text
from ferrule.services.connectors import documents
from ferrule.services.connectors.manifest import Auth, Endpoint, Failure, Manifest
from ferrule.services.connectors.openapi import Conversion
from ferrule.services.connectors.signature import input_schema

BUNDLED = {path.stem: path for path in sorted((Path(__file__).parent / "manifests").glob("*.yaml"))}
_KEYS = {key for model in (Manifest, Endpoint, Auth, Failure) for key in model.model_fields}


def text_of(source: str, root: Path) -> str:
    if "://" in source:
        raise ConfigError("a connector is not added from a URL: download the document, and give its path")
    path = BUNDLED.get(source) or root / os.path.expanduser(source)
    if not path.suffix and not os.path.exists(path):
        raise ConfigError(f"{source[:100]} is neither a file nor one of {', '.join(BUNDLED)}")
    return read_text(path, documents.MAX_BYTES)


def read_manifest(
    text: str, where: str, chosen: Mapping[str, Any], only: Sequence[str] = ()
) -> tuple[Manifest, dict[str, str]]:
    """The manifest, with what is `chosen` in place of its own; and what was left out, with the reasons."""

    def wanted(name: str) -> bool:
        return not only or any(fnmatchcase(name, pattern) for pattern in only)

    data, skipped = documents.parse(text, where), {}
    if foreign := "openapi" in data or "swagger" in data:
        conversion = Conversion(data, where)
        data, skipped = conversion.manifest(wanted), conversion.skipped
        if "://" not in (chosen.get("base_url") or data["base_url"] or ""):
            raise ConfigError(f"{where} gives no full address under `servers`; give one with --base-url")
    elif isinstance(operations := data.get("operations"), dict):
        data["operations"] = {name: each for name, each in operations.items() if wanted(name)}
    if data.get("operations") == {}:
        why = "".join(f"; {name}: {reason}" for name, reason in list(skipped.items())[:3])
        raise ConfigError(f"{where} has no operation that {'matches' if only else 'can be used'}{why}")
    try:
        manifest = Manifest.model_validate(data | dict(chosen))
    except ValidationError as error:
        raise ConfigError(f"{where}: {_problem(error)}") from None
    manifest = _with_sound_schemas(manifest, where, skipped, lenient=foreign)
    try:  # one that could be stored but not read back would take the tenant's other connectors with it
        Manifest.model_validate_json(manifest.stored())
    except ValueError:
        raise ConfigError(f"{where} has a schema that is nested too deep, or half of a character") from None
    return manifest, skipped


def _with_sound_schemas(
    manifest: Manifest, where: str, skipped: dict[str, str], *, lenient: bool
) -> Manifest:
    """A mistake in somebody else's document costs one operation. One in a manifest is to be mended."""
    import jsonschema_rs

    sound = {}
    for name, endpoint in manifest.operations.items():
        try:
            jsonschema_rs.validator_for(input_schema(endpoint, manifest.schemas))
            sound[name] = endpoint
        except (ValueError, RecursionError, jsonschema_rs.ReferencingError) as error:
            place = ".".join(map(str, getattr(error, "instance_path", ())[1:]))
            skipped[name] = (
                f"its schema is not valid: {place}{': ' * bool(place)}{str(error).splitlines()[0][:200]}"
            )
            if not lenient or len(manifest.operations) == 1:
                raise ConfigError(f"{where}: operations.{name}: {skipped[name]}") from None
    if not sound:
        raise ConfigError(f"{where} has no operation whose schema is valid")
    return manifest.model_copy(update={"operations": sound})


def _problem(error: ValidationError) -> str:
    """A misspelt key comes first, since it explains the missing one. No input is shown: it may be secret."""
    problem = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
    path = ".".join(str(part)[:100] for part in problem["loc"])
    if problem["type"] == "extra_forbidden":
        return f"unknown key {path}{nearest(str(problem['loc'][-1]), _KEYS)}"
    if problem["type"] == "missing":
        return f"{path} is missing"
    if problem["type"] == "string_pattern_mismatch" and problem["loc"][-1] == "path":
        return f"{path}: it should start with /, and have no query or spaces"
    return f"{path}: {problem['msg'].removeprefix('Value error, ').replace('Input should', 'it should')}"
