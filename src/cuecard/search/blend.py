"""One ranking from the scores by words and the similarities of vectors."""

from typing import NamedTuple

import numpy as np

from cuecard.search.vectors import Floats

MEANING_WEIGHT = 0.7


class Floors(NamedTuple):
    """What it takes to fit a query. Some models put unrelated texts at a similarity near 0, and others near 0.7."""

    related: float
    """The similarity under which a text has nothing to do with a query."""
    answer: float
    """The similarity that at least one article reaches if there is an answer."""
    words: float = 0.4
    """The score by words over which an article may be the answer, whatever its similarity."""


def guessed_floors(usual: float) -> Floors:
    """For a model that has not been measured: a little under the `usual` similarity of the texts to each other."""
    similarity = min(0.75, max(0.2, usual - 0.35 * (1 - usual)))
    return Floors(similarity, similarity, words=0)


def blended(by_words: Floats, by_meaning: Floats, sample_by_meaning: Floats, words_weight: float = 1) -> Floats:
    """The sum of both scores of some candidates.

    Meaning counts in standard deviations from the mean of all texts. Words count by the share of the query that they
    match. Standardising those scores too would blow up a chance match, since most texts score 0.
    """
    deviations = (by_meaning - sample_by_meaning.mean()) / max(float(sample_by_meaning.std()), 1e-3)
    scores: Floats = (MEANING_WEIGHT * deviations + words_weight * by_words).astype(np.float32)
    return scores
