"""An embedder behind OpenAI's embeddings API, which Ollama, vLLM and others also speak."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING
from urllib.parse import parse_qsl

from ferrule.core import extras, secrets
from ferrule.core.errors import Unavailable
from ferrule.retrieval.contract import Vectors, unit
from ferrule.retrieval.settings import check_address

if TYPE_CHECKING:
    from openai import OpenAI

MAX_TEXT_BYTES = 8000
"""No text of this size has more tokens than OpenAI's models take."""
TEXTS_A_REQUEST = 32
TIMEOUT_S = 30
RETRY_AFTER_S = 30


class ServedEmbedder:
    def __init__(self, name: str, base_url: str | None) -> None:
        self.name = name
        url = base_url or os.environ.get("OPENAI_BASE_URL", "").strip()
        self._url = check_address(url, "OPENAI_BASE_URL") if url else None
        self._client: OpenAI | None = None
        self._failure, self._retry_at = "", 0.0

    def embed(self, texts: Sequence[str]) -> Vectors:
        if not find_spec("numpy"):
            raise Unavailable(f"embeddings need ferrule's `knowledge` extra: {extras.command('knowledge')}")
        if time.monotonic() < self._retry_at:
            raise Unavailable(self._failure)
        import numpy as np
        from openai import OpenAIError

        try:
            starts = range(0, len(texts), TEXTS_A_REQUEST)
            rows = unit([row for at in starts for row in self._ask(texts[at : at + TEXTS_A_REQUEST])])
            if rows.ndim != 2 or not rows.size or not np.isfinite(rows).all():
                raise ValueError
            return rows
        except OpenAIError as error:
            problem = secrets.scrub(str(error))[:300]
        except (AttributeError, TypeError, ValueError):
            problem = "its reply is not one embedding for each text"
        self._failure, self._retry_at = f"{self.name} failed: {problem}", time.monotonic() + RETRY_AFTER_S
        raise Unavailable(self._failure)

    def _ask(self, texts: Sequence[str]) -> list[list[float]]:
        self._client = self._client or self._connect()
        cut = [text.encode()[:MAX_TEXT_BYTES].decode(errors="ignore").strip() or "." for text in texts]
        model = self.name.removeprefix("openai/")
        data = self._client.embeddings.create(model=model, input=cut, encoding_format="float").data
        if len(data) != len(texts):
            raise ValueError
        return [each.embedding for each in sorted(data, key=lambda each: each.index or 0)]

    def _connect(self) -> OpenAI:
        from openai import OpenAI

        key = os.environ.get("OPENAI_API_KEY", "").strip()
        if not (key or self._url):
            raise Unavailable(f"{self.name} needs OPENAI_API_KEY, or base_url under [search]")
        root, _, query = (self._url or "https://api.openai.com/v1").partition("?")
        parameters = dict(parse_qsl(query))
        for secret in (key, parameters.get("key", ""), parameters.get("api-key", "")):
            secrets.remember(secret)
        return OpenAI(
            base_url=root.rstrip("/").removesuffix("/embeddings"),
            api_key=key or "unused",
            default_query=parameters,
            timeout=TIMEOUT_S,
            max_retries=1,
        )

    def close(self) -> None:
        if self._client:
            self._client.close()
