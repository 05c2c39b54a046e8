"""One ranking from the scores by words and the similarities of vectors."""

import numpy as np

from cuecard.search.vectors import Floats

WORDS_WEIGHT = 0.3


def blended(by_words: Floats, all_by_words: Floats, by_meaning: Floats, sample_by_meaning: Floats) -> Floats:
    """The weighted sum of both scores of some candidates, each in standard deviations from the mean of all texts."""
    words, meaning = _standardised(by_words, all_by_words), _standardised(by_meaning, sample_by_meaning)
    return (WORDS_WEIGHT * words + (1 - WORDS_WEIGHT) * meaning).astype(np.float32)


def similarity_floor(known: float | None, usual: float) -> float:
    """The similarity under which a text has nothing to do with a query.

    Some models put unrelated texts near 0 and others near 0.7. For one that has not been measured, this is a little
    under the `usual` similarity of the texts to each other.
    """
    return known if known is not None else min(0.75, max(0.2, usual - 0.35 * (1 - usual)))


def _standardised(scores: Floats, population: Floats) -> Floats:
    deviations: Floats = (scores - population.mean()) / max(float(population.std()), 1e-3)
    return deviations
