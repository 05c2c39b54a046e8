"""Vectors as they are kept, with a signed byte for each dimension, and the search for those nearest to a query."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float32]
Quantized: TypeAlias = NDArray[np.int8]
Positions: TypeAlias = NDArray[np.intp]

COMPARED_NUMBERS, SHORTEST_LIST = 1_500_000, 500
"""A search compares as many vectors in full as hold the first number between them, and at least the second."""
SAMPLE = 256
_CHUNK = 4096


def normalized(matrix: NDArray[Any]) -> Floats:
    floats = matrix.astype(np.float32)
    floats /= _lengths(floats)[:, None]
    return floats


def quantized(matrix: Floats) -> Quantized:
    """Each row scaled to fill the range of a byte. Only its direction counts, so the scale is not kept."""
    largest = np.abs(matrix).max(axis=1, keepdims=True).clip(min=1e-12)
    rounded: Quantized = np.rint(matrix * (127 / largest)).astype(np.int8)
    return rounded


def stacked(vectors: Sequence[bytes], size: int) -> Quantized:
    """The matrix of stored vectors of one size."""
    return np.frombuffer(b"".join(vectors), np.int8).reshape(len(vectors), size)


def mixed(first: Quantized, second: Quantized, weight: float) -> Quantized:
    """The directions of the rows of `first`, each drawn towards that of the same row of `second`."""
    spans = (slice(start, start + _CHUNK) for start in range(0, len(first), _CHUNK))
    chunks = (normalized(first[span]) + np.float32(weight) * normalized(second[span]) for span in spans)
    return np.concatenate([quantized(chunk) for chunk in chunks])


def similarities(matrix: Quantized, query: Floats) -> Floats:
    """The cosine of each row with a query."""
    result = np.empty(len(matrix), np.float32)
    for start in range(0, len(matrix), _CHUNK):
        rows = matrix[start : start + _CHUNK].astype(np.float32)
        result[start : start + _CHUNK] = np.einsum("ij,j->i", rows, query) / _lengths(rows)  # BLAS would start threads
    return result


def sample(matrix: Quantized) -> Floats:
    """Rows from all over a matrix, with a length of 1."""
    return normalized(matrix[np.linspace(0, len(matrix) - 1, min(len(matrix), SAMPLE), dtype=np.intp)])


def usual_similarity(rows: Floats) -> float:
    """The mean cosine of two different rows."""
    count, mean = len(rows), rows.mean(axis=0)
    return (count * float(mean @ mean) - 1) / (count - 1) if count > 1 else 0


def centred_similarities(matrix: Quantized, query: Floats, centre: Floats) -> Floats:
    """The cosine of each row with a query, as seen from `centre`. What all texts have in common then counts less."""
    direction = normalized((query - centre)[None])[0]
    result = np.empty(len(matrix), np.float32)
    for start in range(0, len(matrix), _CHUNK):
        rows = normalized(matrix[start : start + _CHUNK]) - centre
        result[start : start + _CHUNK] = np.einsum("ij,j->i", rows, direction) / _lengths(rows)
    return result


def top(scores: NDArray[Any], count: int) -> Positions:
    """The positions of the highest scores, in no order."""
    return np.arange(len(scores)) if count >= len(scores) else np.argpartition(-scores, count)[:count]


class VectorIndex:
    """Many vectors. The side of their mean on which each dimension lies takes one bit, and gives a quick shortlist."""

    def __init__(self, matrix: Quantized, signs: NDArray[np.uint64] | None = None) -> None:
        self.matrix, self._sample = matrix, sample(matrix)
        self._mean = self._sample.mean(axis=0)
        if signs is None:
            chunks = np.split(matrix, range(_CHUNK, len(matrix), _CHUNK))
            signs = np.concatenate([self._signs(normalized(chunk)) for chunk in chunks]).T.copy()
        self.signs: NDArray[np.uint64] = signs
        """A row for each 64 dimensions, and a column for each vector."""

    def shortlist(self, query: Floats) -> Positions:
        """The positions of the vectors that may be the nearest."""
        count = max(SHORTEST_LIST, COMPARED_NUMBERS // len(query))
        if len(self.matrix) <= count:
            return np.arange(len(self.matrix))
        agreement = np.zeros(len(self.matrix), np.int16)
        for row, bits in zip(self.signs, self._signs(query[None])[0], strict=True):
            agreement -= np.bitwise_count(row ^ bits)
        return top(agreement, count)

    def sample_similarities(self, query: Floats) -> Floats:
        """How near the query is to vectors from all over the index."""
        cosines: Floats = np.einsum("ij,j->i", self._sample, query)
        return cosines

    def usual_similarity(self) -> float:
        return usual_similarity(self._sample)

    def _signs(self, rows: Floats) -> NDArray[np.uint64]:
        bits = np.pad(rows > self._mean, ((0, 0), (0, -rows.shape[1] % 64)))
        return np.packbits(bits, axis=1).view(np.uint64)


def _lengths(rows: Floats) -> Floats:
    lengths: Floats = np.sqrt(np.einsum("ij,ij->i", rows, rows)).clip(min=1e-12)
    return lengths
