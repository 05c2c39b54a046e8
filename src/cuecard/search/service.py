"""Asking one model for embeddings, within its limits and a deadline."""

import asyncio
import time
from collections.abc import Callable, Sequence

import msgspec
import numpy as np
from msgspec import Struct

from cuecard import blocking
from cuecard.errors import ProviderError, ProviderTimeoutError
from cuecard.models.client import Client
from cuecard.search.vectors import Floats, normalized
from cuecard.text import replace_surrogates

SHORTEST_CUT = 200
"""A text that a model refuses is shortened, down to this many characters."""
URGENT_SECONDS, PATIENT_SECONDS = 5.0, 120.0
SLOW_URGENT_SECONDS = 30.0
"""For a server that runs on a CPU, or may first load its model."""
REST_SECONDS = 30.0
"""For this long after a timeout, a service is not asked for anything that somebody waits for."""

_PREFIXES = {
    "e5-": ("query: ", "passage: "),
    "nomic-embed-text": ("search_query: ", "search_document: "),
    "embeddinggemma": ("task: search result | query: ", "title: none | text: "),
    "mxbai-embed-large": ("Represent this sentence for searching relevant passages: ", ""),
}
"""What the models with these words in their names were trained to see before a query and before a passage."""


class _Embedding(Struct):
    embedding: list[float]
    index: int = 0


class _Embeddings(Struct):
    data: list[_Embedding]


class EmbeddingService:
    """`client` gives the client for an urgent request, which somebody waits for, or for a patient one."""

    def __init__(self, model: str, client: Callable[[bool], Client]) -> None:
        self._model, self._client = model, client
        known = (prefixes for name, prefixes in _PREFIXES.items() if name in model.lower())
        self._query_prefix, self._passage_prefix = next(known, ("", ""))
        self._resting_until = 0.0

    def embed(self, texts: Sequence[str], *, is_query: bool, urgent: bool) -> Floats:
        """A row with a length of 1 for each text."""
        if urgent and time.monotonic() < self._resting_until:
            raise ProviderTimeoutError("it did not answer in time a moment ago")
        client, seconds = self._client(urgent), PATIENT_SECONDS
        if urgent:
            seconds = SLOW_URGENT_SECONDS if client.slow else URGENT_SECONDS
        prefix = self._query_prefix if is_query else self._passage_prefix
        readable = [replace_surrogates(prefix + text).strip() or "-" for text in texts]
        try:
            rows = blocking.run(asyncio.wait_for(self._request(client, readable), seconds))
        except TimeoutError:
            self._resting_until = time.monotonic() + REST_SECONDS
            raise ProviderTimeoutError(f"{client.base_url} did not answer in {seconds:g} seconds") from None
        if len({len(row) for row in rows}) != 1 or not rows[0] or not np.isfinite(matrix := np.array(rows)).all():
            raise ProviderError(f"{client.base_url} sent embeddings that are empty, uneven or not numbers")
        return normalized(matrix)

    async def _request(self, client: Client, texts: list[str]) -> list[list[float]]:
        """Limits are in tokens and differ by model, so a refused batch is split, and a refused text is cut."""
        try:
            answer = await client.embedding_async(self._model, texts)
        except ProviderError as error:
            if error.refused and len(texts) > 1:
                half = len(texts) // 2
                return await self._request(client, texts[:half]) + await self._request(client, texts[half:])
            if error.refused and len(texts[0]) > SHORTEST_CUT:
                return await self._request(client, [texts[0][: len(texts[0]) * 2 // 3]])
            raise
        try:
            data = msgspec.convert(answer, _Embeddings).data
        except msgspec.ValidationError as error:
            raise ProviderError(f"{client.base_url} sent something other than embeddings: {error}") from None
        if len(data) != len(texts):
            raise ProviderError(f"{client.base_url} sent {len(data)} embeddings for {len(texts)} texts")
        return [item.embedding for item in sorted(data, key=lambda item: item.index)]
