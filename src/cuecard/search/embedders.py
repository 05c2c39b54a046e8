"""From the name of an embedding model to the vectors of texts."""

import asyncio
import logging
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache
from typing import TypeAlias

import msgspec
import numpy as np
from msgspec import Struct

from cuecard import blocking
from cuecard.errors import CuecardError, ProviderError, ProviderTimeoutError, UsageError
from cuecard.models.choice import Models
from cuecard.models.client import Client, connect
from cuecard.models.providers import locate
from cuecard.search.blend import Floors
from cuecard.search.names import embedding_complaint, is_local, provider_of
from cuecard.search.vectors import Floats, normalized

BATCH_TEXTS = 64
BATCH_CHARACTERS, URGENT_BATCH_CHARACTERS = 16_000, 4000
LONGEST_TEXT, LONGEST_LOCAL_TEXT = 8000, 2000
"""In characters. A longer text is embedded by its start."""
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

logger = logging.getLogger("cuecard")


class _Embedding(Struct):
    embedding: list[float]
    index: int = 0


class _Embeddings(Struct):
    data: list[_Embedding]


class Embedder:
    """An embedding model. Making one does no I/O, and threads can share it. Its vectors have a length of 1.

    `id` is the same from run to run, and differs between models whose vectors cannot be compared. `client` gives the
    client for an urgent request or for a patient one. `floors` are known for the models that have been measured.
    Whatever goes wrong in embedding is a `CuecardError`.
    """

    def __init__(
        self,
        id: str,
        model: str,
        client: Callable[[bool], Client],
        floors: Floors | None = None,
        longest: int = LONGEST_TEXT,
    ) -> None:
        self.id, self.floors = id, floors
        self._model, self._client, self._longest = model, client, longest
        known = (prefixes for name, prefixes in _PREFIXES.items() if name in model.lower())
        self._query_prefix, self._passage_prefix = next(known, ("", ""))
        self._resting_until = 0.0
        self._failing = threading.Event()

    def query(self, text: str) -> Floats | None:
        """The vector of a query. If the service is down, this logs a warning and gives `None` within seconds."""
        try:
            vector: Floats = self._embed([self._query_prefix + text[: self._longest]], urgent=True)[0]
        except CuecardError as error:
            self.report(error)
            return None
        return vector

    def passages(self, texts: Sequence[str], *, urgent: bool = False) -> Iterator[Floats]:
        """The vectors of texts, in their order, as a matrix for each request. An `urgent` one is not tried again."""
        starts = [text[: self._longest] for text in texts]
        for batch in _batches(starts, URGENT_BATCH_CHARACTERS if urgent else BATCH_CHARACTERS):
            yield self._embed([self._passage_prefix + text for text in batch], urgent=urgent)

    def report(self, error: CuecardError) -> None:
        """Log that search goes on by words, once for each outage."""
        if not self._failing.is_set():
            self._failing.set()
            logger.warning("searching by words alone, as %s gave no embeddings: %s", self.id, error)

    def _embed(self, texts: Sequence[str], *, urgent: bool) -> Floats:
        if urgent and time.monotonic() < self._resting_until:
            raise ProviderTimeoutError("it did not answer in time a moment ago")
        client, seconds = self._client(urgent), PATIENT_SECONDS
        if urgent:
            seconds = SLOW_URGENT_SECONDS if client.slow else URGENT_SECONDS
        readable = [text.encode(errors="replace").decode().strip() or "-" for text in texts]
        try:
            rows = blocking.run(asyncio.wait_for(self._request(client, readable), seconds))
        except TimeoutError:
            self._resting_until = time.monotonic() + REST_SECONDS
            raise ProviderTimeoutError(f"{client.base_url} did not answer in {seconds:g} seconds") from None
        if len({len(row) for row in rows}) != 1 or not rows[0] or not np.isfinite(matrix := np.array(rows)).all():
            raise ProviderError(f"{client.base_url} sent embeddings that are empty, uneven or not numbers")
        self._failing.clear()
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


Embedding: TypeAlias = str | tuple[Client, str] | Embedder | None


def embedder_for(embedding: Embedding, base_url: str = "", api_key: str = "") -> Embedder | None:
    """The embedder for `"local"`, `"local:NAME"`, `"provider:name"` or a client and a model's name; `None` for `None`.

    A provider is reached as for a chat model, so `base_url` takes its requests, or with no key CUECARD_BASE_URL.
    This does no I/O. It raises `UsageError` for a name that cannot work, or if `local` lacks its extra.
    """
    match embedding:
        case None | Embedder():
            return embedding
        case (Client() as client, str(model)) if model:
            return _client_embedder(client, model)
    if complaint := embedding_complaint(embedding):
        raise UsageError(complaint)
    if is_local(name := str(embedding)):
        return _local_embedder(name)
    address = base_url if base_url or api_key else os.environ.get("CUECARD_BASE_URL", "")
    return _provider_embedder(name, address, api_key, frozenset(os.environ.items()))


def embedder_beside(models: Models, name: str) -> Embedder | None:
    """A bot's embedder. Its base URL takes every request, and so does its client, if that is the named provider's.

    Without a base URL, its key is for its chat model's provider, and goes to no other.
    """
    if is_local(name):
        return embedder_for(name)
    if isinstance(models.client, Client) and models.client.provider_name == provider_of(name):
        return _client_embedder(models.client, name.partition(":")[2])
    is_own_key = models.base_url or provider_of(models.name()) == provider_of(name)
    return embedder_for(name, models.base_url, models.api_key if is_own_key else "")


@lru_cache(32)
def _client_embedder(client: Client, model: str) -> Embedder:
    return Embedder(_model_id(client, model), model, lambda urgent: client)


@cache
def _local_embedder(name: str) -> Embedder:
    from cuecard.search.local import LocalServer, local_model

    source, floors = local_model(name)
    return Embedder(f"local:{source}", source, LocalServer(source).client, floors, LONGEST_LOCAL_TEXT)


@lru_cache(32)
def _provider_embedder(name: str, base_url: str, api_key: str, environ: frozenset[tuple[str, str]]) -> Embedder:
    """Memories are opened for each request, and must share what is known of an outage."""
    patient, model = connect(name, base_url, api_key, dict(environ))
    prompt, _ = connect(name, base_url, api_key, dict(environ), max_retries=0)
    return Embedder(_model_id(patient, model), model, lambda urgent: prompt if urgent else patient)


def _model_id(client: Client, model: str) -> str:
    if not locate(client.provider, client.base_url).embeddings:
        raise UsageError(f'{client.provider_name} has no embeddings; name another provider, or "local"')
    return f"{client.provider_name}:{model}"


def _batches(texts: Sequence[str], characters: int) -> Iterator[list[str]]:
    batch: list[str] = []
    size = 0
    for text in texts:
        if batch and (len(batch) == BATCH_TEXTS or size + len(text) > characters):
            yield batch
            batch, size = [], 0
        batch.append(text)
        size += len(text)
    if batch:
        yield batch
