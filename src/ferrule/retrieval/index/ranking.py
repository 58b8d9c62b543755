"""Orders candidates: BM25 and cosine, scaled and added, then once more after relevance feedback.

Feedback takes the best few candidates for relevant, and moves the query towards them: its terms as in RM3,
and its vector as in Rocchio's method. The constants are those usual in the literature.
"""

from __future__ import annotations

import heapq
import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from ferrule.retrieval.contract import UNRELATED, Vectors, unit
from ferrule.retrieval.scores import saturated, scaled_matches, scaled_similarities

_FEEDBACK_PASSAGES = 5
_FEEDBACK_TERMS = 10
_FEEDBACK_SHARE = 0.5
_ROCCHIO = 0.75
_MAX_TERMS_READ = 200

Rarities = Callable[[Sequence[str]], Mapping[str, float]]


@dataclass(frozen=True, slots=True)
class Candidate:
    terms: Sequence[str]
    relative_length: float
    vector: Vectors | None


@dataclass(frozen=True, slots=True)
class Ranked:
    place: int
    score: float


def rank(
    candidates: Sequence[Candidate],
    terms: Sequence[str],
    vector: Vectors | None,
    rarities: Rarities,
    feedback: bool,
) -> list[Ranked]:
    """Those that match the query as it was asked, best first. Ties keep their order."""
    weights = {term: rarity / len(terms) for term, rarity in rarities(terms).items()}
    words, meanings = _matches(candidates, weights), _similarities(candidates, vector)
    scores = _fused(words, meanings)
    places = [at for at in range(len(candidates)) if words[at] or meanings.get(at, 0) >= UNRELATED]
    places.sort(key=lambda at: -scores[at])
    if feedback and len(places) > _FEEDBACK_PASSAGES:
        # One that is far behind the best is no evidence of what was meant.
        best = [at for at in places[:_FEEDBACK_PASSAGES] if scores[at] >= scores[places[0]] / 2]
        added = _telling_terms([(candidates[at], scores[at]) for at in best], rarities)
        weights = {
            term: (1 - _FEEDBACK_SHARE) * weights.get(term, 0) + _FEEDBACK_SHARE * added.get(term, 0)
            for term in (*weights, *added)
        }
        if vector is not None and (near := [v for at in best if (v := candidates[at].vector) is not None]):
            vector = unit(vector + _ROCCHIO * sum(near) / len(near))
        scores = _fused(_matches(candidates, weights), _similarities(candidates, vector))
        places.sort(key=lambda at: -scores[at])
    return [Ranked(at, scores[at]) for at in places]


def _matches(candidates: Sequence[Candidate], weights: Mapping[str, float]) -> list[float]:
    """Only the weighted terms are counted, which are few of a passage's."""
    scores = []
    for each in candidates:
        counts: dict[str, int] = {}
        for term in filter(weights.__contains__, each.terms):
            counts[term] = counts.get(term, 0) + 1
        scores.append(math.fsum(weights[t] * saturated(n, each.relative_length) for t, n in counts.items()))
    return scores


def _similarities(candidates: Sequence[Candidate], vector: Vectors | None) -> dict[int, float]:
    if vector is None:
        return {}
    return {at: float(each.vector @ vector) for at, each in enumerate(candidates) if each.vector is not None}


def _fused(words: Sequence[float], meanings: Mapping[int, float]) -> list[float]:
    """A passage that has no vector is judged by its words alone."""
    scaled = dict(zip(meanings, scaled_similarities(list(meanings.values())), strict=True))
    return [(score + scaled.get(at, score)) / 2 for at, score in enumerate(scaled_matches(words))]


def _telling_terms(best: Sequence[tuple[Candidate, float]], rarities: Rarities) -> dict[str, float]:
    """The terms that are frequent in these passages and rare elsewhere, weighted as a query's are."""
    shares: dict[str, float] = {}
    for candidate, score in best:
        length = len(candidate.terms)
        for term, count in Counter(candidate.terms).most_common(_MAX_TERMS_READ):
            shares[term] = shares.get(term, 0) + score * count / length
    rarity = rarities(list(shares))
    worth = {term: share * rarity.get(term, 0) for term, share in shares.items()}
    chosen = heapq.nlargest(_FEEDBACK_TERMS, worth, key=worth.__getitem__)
    total = sum(worth[term] for term in chosen) or 1
    return {term: worth[term] / total * rarity.get(term, 0) for term in chosen}
