"""Where a model is served, and the key for it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, urlsplit

from ferrule.core import secrets
from ferrule.core.errors import ConfigError, nearest

OWN_SERVERS = {"openai": "https://api.openai.com/v1", "anthropic": "https://api.anthropic.com"}
_PATHS = {"openai": "/chat/completions", "anthropic": "/v1/messages"}
# Requests are written here and not by the SDK, so a newer SDK must not choose the version for them.
_ANTHROPIC_VERSION = "2026-10-21"
_SECRET_WORDS = ("key", "auth", "token", "secret", "cookie", "sig", "code")
# What the guides of local servers tell people to use as a key. Masking these would garble ordinary text.
_PLACEHOLDERS = frozenset({"ollama", "lm-studio", "anything", "not-needed", "unused"})


@dataclass(frozen=True, slots=True)
class Endpoint:
    provider: str
    name: str
    """The model's name as its server knows it."""
    address: str
    """Where requests go, without the query, which may hold a key."""
    official: bool
    """Whether this is the provider's own server, and not one that speaks its format."""
    query: str = field(repr=False)
    key: str = field(repr=False)
    key_variable: str
    headers: Mapping[str, str] = field(repr=False)

    @property
    def model(self) -> str:
        return f"{self.provider}/{self.name}"

    @property
    def url_variable(self) -> str:
        return f"{self.provider.upper()}_BASE_URL"


def find_endpoint(
    model: str, base_url: str | None, api_key: str | None, headers: Mapping[str, str]
) -> Endpoint:
    """Arguments beat the environment. With a `base_url`, a name with no provider means `openai/…`."""
    provider, name = split_name(model, served=bool(base_url))
    variable = f"{provider.upper()}_BASE_URL"
    url = (base_url or os.environ.get(variable, "")).strip() or OWN_SERVERS[provider]
    root, query = _checked_url(url, "base_url" if base_url else variable)
    root = root.removesuffix(_PATHS[provider])
    if provider == "anthropic":
        root = root.removesuffix("/v1")
        headers = {"anthropic-version": _ANTHROPIC_VERSION, **headers}

    key, key_variable = _find_key(provider, api_key)
    for label, value in {"the API key": key, **headers}.items():
        if not (isinstance(value, str) and value.isascii() and value.isprintable()):
            raise ConfigError(f"{provider}/{name}: {label} has characters that no HTTP header can hold")
    as_written = [pair.partition("=")[::2] for pair in query.split("&")]
    for label, value in [("key", key), *headers.items(), *parse_qsl(query), *as_written]:
        if any(word in label.lower() for word in _SECRET_WORDS) and value not in _PLACEHOLDERS:
            secrets.remember(value.rpartition(" ")[2])
    official = urlsplit(root).netloc == urlsplit(OWN_SERVERS[provider]).netloc
    address = root + _PATHS[provider]
    return Endpoint(provider, name, address, official, query, key, key_variable, dict(headers))


def _find_key(provider: str, given: str | None) -> tuple[str, str]:
    """The key, and the variable that an error about it should name."""
    usual = f"{provider.upper()}_API_KEY"
    if given is not None:
        if not isinstance(given, str):
            raise ConfigError(f"api_key must be text, got {type(given).__name__}")
        return given.strip(), "api_key"
    for variable in (usual, "ANTHROPIC_AUTH_TOKEN") if provider == "anthropic" else (usual,):
        if key := os.environ.get(variable, "").strip():
            return key, variable
    return "", usual


def split_name(model: str, *, served: bool) -> tuple[str, str]:
    provider, slash, name = model.strip().partition("/") if isinstance(model, str) else ("", "", "")
    if provider in OWN_SERVERS and name:
        return provider, name
    if served and provider and provider not in OWN_SERVERS:
        return "openai", provider + slash + name
    raise ConfigError(
        f"{model!r} is not a model name. Write anthropic/NAME, or openai/NAME for OpenAI and for any "
        "chat-completions server that OPENAI_BASE_URL names (Ollama, vLLM, OpenRouter, Gemini, LiteLLM)"
        + (nearest(provider.lower(), OWN_SERVERS) if name else "")
    )


def _checked_url(url: str, source: str) -> tuple[str, str]:
    # The address is never repeated, because a key is sometimes pasted in its place.
    problem = f"{source} must be an address such as http://localhost:11434/v1"
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        raise ConfigError(problem) from None
    if not usable or " " in url or not url.isprintable():
        raise ConfigError(problem)
    if "@" in parts.netloc:
        raise ConfigError(f"{source} must not hold a user or password; pass api_key or headers instead")
    return f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/')}", parts.query
