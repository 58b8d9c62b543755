"""Lexical search over names and descriptions, ranked by BM25."""

from __future__ import annotations

import difflib
import functools
import heapq
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Hashable
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)

MAX_QUERY_CHARS = 500
MAX_TEXT_CHARS = 4000
_NAME_WEIGHT = 3
_GUESS_WEIGHT = 0.5
_MAX_GUESSED_WORDS = 8
_K1, _B = 1.2, 0.75

# Scripts that put no spaces between words: Thai, kana, Han and Hangul.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0003134f"
_WORD = re.compile(rf"([{_UNSPACED}]+)|((?:[^\W_{_UNSPACED}]|[\u0900-\u0dff])+)")
_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_ACCENTS = re.compile("[\u0300-\u036f]")
_FILLERS = frozenset(
    ["a", "an", "and", "are", "as", "at", "be", "by", "do", "for", "how", "i", "in", "is", "it", "me", "my"]
) | {"of", "on", "or", "that", "the", "this", "to", "with"}


def terms(text: str) -> list[str]:
    """The words of a text or an identifier, in the form in which they are compared."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text)))
    found: list[str] = []
    for unspaced, word in _WORD.findall(text):
        if unspaced:
            found.extend(unspaced)
            found.extend(unspaced[at : at + 2] for at in range(len(unspaced) - 1))
        else:
            found.extend(_word_terms(word))
    return found


@functools.lru_cache(maxsize=16384)
def _word_terms(word: str) -> tuple[str, ...]:
    # "GitHub" is found as "github", and "listIssues" as "issues".
    forms = dict.fromkeys(each.casefold() for each in (word, *_HUMP.split(word)))
    return tuple(_stem(each) for each in forms if each not in _FILLERS)


def _stem(word: str) -> str:
    if len(word) > 4 and word.endswith(("ies", "ied")):
        return word[:-3] + "y"
    if len(word) > 3 and word.endswith("s") and not word.endswith(("ss", "us", "is")):
        word = word[:-1]
    for ending in ("ing", "ed", "e"):
        if word.endswith(ending) and len(word) - len(ending) >= 3:
            word = word.removesuffix(ending)
            break
    return word[:-1] if len(word) > 3 and word[-1] == word[-2] and word[-1].isalpha() else word


class Index(Generic[K]):
    """Finds keys by the words of their names and descriptions. A word in a name counts for more."""

    def __init__(self) -> None:
        self._postings: dict[str, dict[K, int]] = {}
        self._counts: dict[K, Counter[str]] = {}
        self._lengths: dict[K, int] = {}
        self._names: dict[K, str] = {}

    def add(self, key: K, name: str, description: str = "") -> None:
        self.remove(key)
        counts = Counter(terms(name) * _NAME_WEIGHT + terms(description[:MAX_TEXT_CHARS]))
        self._counts[key], self._lengths[key], self._names[key] = counts, counts.total(), name.casefold()
        for term, count in counts.items():
            self._postings.setdefault(term, {})[key] = count

    def remove(self, key: K) -> None:
        for term in self._counts.pop(key, ()):
            del self._postings[term][key]
            if not self._postings[term]:
                del self._postings[term]
        self._lengths.pop(key, None)
        self._names.pop(key, None)

    def __len__(self) -> int:
        return len(self._counts)

    def search(self, query: str, limit: int = 10) -> list[K]:
        """The best matches first. An exact name beats everything, and ties go by name."""
        query = query[:MAX_QUERY_CHARS].strip()
        average = sum(self._lengths.values()) / (len(self) or 1) or 1
        scores: dict[K, float] = {}
        for term, weight in self._weighted(terms(query)).items():
            postings = self._postings[term]
            rarity = weight * math.log(1 + (len(self) - len(postings) + 0.5) / (len(postings) + 0.5))
            for key, count in postings.items():
                damping = _K1 * (1 - _B + _B * self._lengths[key] / average)
                scores[key] = scores.get(key, 0) + rarity * count / (count + damping)
        exact = f".{query.casefold()}"
        scores.update((key, math.inf) for key, name in self._names.items() if f".{name}".endswith(exact))
        return heapq.nsmallest(max(limit, 0), scores, key=lambda key: (-scores[key], self._names[key]))

    def _weighted(self, words: list[str]) -> dict[str, float]:
        """The known words of a query, with guesses for those that are cut short or misspelt."""
        weights = {word: 1.0 for word in words if word in self._postings}
        unknown = [word for word in dict.fromkeys(words) if word not in weights and len(word) > 2]
        for word in unknown[:_MAX_GUESSED_WORDS]:
            alike = [term for term in self._postings if term[0] == word[0]]
            guesses = [t for t in alike if t.startswith(word) or (len(t) > 3 and word.startswith(t))]
            for guess in guesses[:20] or difflib.get_close_matches(word, alike, n=2, cutoff=0.8):
                weights.setdefault(guess, _GUESS_WEIGHT)
        return weights
