"""The embedder and the reranker in use, and what happens when one cannot be."""

from __future__ import annotations

import functools
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ferrule.core import extras
from ferrule.core.errors import Unavailable
from ferrule.retrieval import hub
from ferrule.retrieval.contract import Embedder, Reranker, Vectors
from ferrule.retrieval.local import DEFAULT_EMBEDDER, DEFAULT_RERANKER, LocalEmbedder, LocalReranker
from ferrule.retrieval.served import ServedEmbedder
from ferrule.retrieval.settings import SearchSettings, cache_folder
from ferrule.retrieval.words import storable

log = logging.getLogger("ferrule")

RERANKED = 30
"""How many of the best candidates a reranker reads."""


@dataclass(slots=True)
class Models:
    """Search never fails for want of a model: it goes on without, and the log says why, once."""

    embedder: Embedder | None = None
    reranker: Reranker | None = None
    absence: str = "no embedder is configured"
    _said: set[str] = field(default_factory=set)

    @classmethod
    def of(cls, settings: SearchSettings, root: Path) -> Models:
        """Nothing is loaded yet. A folder is relative to `root`."""
        settings, models, cache = settings.with_environment(), cls(), cache_folder()
        if settings.embedder.startswith("openai/"):
            models.embedder = ServedEmbedder(settings.embedder, settings.base_url)
        elif settings.embedder == "local" and not extras.installed("knowledge"):
            models.absence = f"embeddings need ferrule's `knowledge` extra: {extras.command('knowledge')}"
        elif settings.embedder != "none":
            models.embedder = _embedder(embedder_source(settings.embedder, root), cache)
        if settings.reranker != "none":
            models.reranker = _reranker(_source(settings.reranker, DEFAULT_RERANKER, root), cache)
        return models

    def embed(self, texts: Sequence[str]) -> Vectors:
        """Raises `Unavailable`, on which the caller goes by words alone."""
        if self.embedder is None:
            raise Unavailable(self.absence)
        try:
            return self.embedder.embed([storable(text) for text in texts])
        except Unavailable as error:
            self._say(f"search is by words alone: {error}")
            raise

    def rerank(self, query: str, texts: Sequence[str]) -> list[float] | None:
        if self.reranker is None or not texts:
            return None
        try:
            return self.reranker.score(storable(query), [storable(text) for text in texts])
        except Unavailable as error:
            self._say(f"search results are not reranked: {error}")
            return None

    def close(self) -> None:
        if isinstance(self.embedder, ServedEmbedder):
            self.embedder.close()

    def _say(self, warning: str) -> None:
        if warning not in self._said and len(self._said) < 100:
            self._said.add(warning)
            log.warning("%s", warning)


def embedder_source(chosen: str, root: Path) -> str | Path:
    return _source(chosen, DEFAULT_EMBEDDER, root)


def _source(chosen: str, default: str, root: Path) -> str | Path:
    """A repository on the hub, or a folder."""
    if chosen.startswith("local"):
        return chosen.partition("/")[2] or default
    return (root / Path(chosen).expanduser()).resolve()


def _locator(source: str | Path, cache: Path) -> Callable[[], Path]:
    return lambda: source if isinstance(source, Path) else hub.fetch(source, cache)


# However many runtimes a process opens, it loads a model once.
@functools.lru_cache(maxsize=4)
def _embedder(source: str | Path, cache: Path) -> Embedder:
    return LocalEmbedder(
        str(source) if isinstance(source, Path) else f"local/{source}", _locator(source, cache)
    )


@functools.lru_cache(maxsize=4)
def _reranker(source: str | Path, cache: Path) -> Reranker:
    return LocalReranker(_locator(source, cache))
