"""From the name of an embedding model to the vectors of texts."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, lru_cache
from math import sqrt
from typing import TypeAlias

import numpy as np

from cuecard.errors import CuecardError, UsageError
from cuecard.models.choice import Models
from cuecard.models.client import Client, connect
from cuecard.models.providers import locate
from cuecard.search.blend import Floors
from cuecard.search.names import embedding_complaint, is_local, provider_of
from cuecard.search.service import EmbeddingService
from cuecard.search.vectors import Floats

BATCH_TEXTS = 64
BATCH_CHARACTERS, URGENT_BATCH_CHARACTERS = 16_000, 4000
LONGEST_TEXT, LONGEST_LOCAL_TEXT = 8000, 2000
"""In characters. A longer text is embedded by its start."""

logger = logging.getLogger("cuecard")


class Embedder:
    """An embedding model. Making one does no I/O, and threads can share it. Its vectors have a length of 1.

    `id` is the same from run to run, and differs between models whose vectors cannot be compared. Each of `services`
    has its share in the similarity of two vectors. `floors` are known for the models that have been measured.
    Whatever goes wrong in embedding is a `CuecardError`.
    """

    def __init__(
        self,
        id: str,
        services: Mapping[EmbeddingService, float],
        floors: Floors | None = None,
        longest: int = LONGEST_TEXT,
    ) -> None:
        self.id, self.floors = id, floors
        self.size: int | None = None
        """That of its latest vector. It changes if another model comes to stand behind the same name."""
        self._services, self._longest = services, longest
        self._failing = False

    def query(self, text: str) -> Floats | None:
        """The vector of a query. If the service is down, this logs a warning and gives `None` within seconds."""
        try:
            vector: Floats = self._embed([text[: self._longest]], is_query=True, urgent=True)[0]
        except CuecardError as error:
            self.report(error)
            return None
        return vector

    def passages(self, texts: Sequence[str], *, urgent: bool = False) -> Iterator[Floats]:
        """The vectors of texts, in their order, as a matrix for each request. An `urgent` one is not tried again."""
        starts = [text[: self._longest] for text in texts]
        for batch in _batches(starts, URGENT_BATCH_CHARACTERS if urgent else BATCH_CHARACTERS):
            yield self._embed(batch, is_query=False, urgent=urgent)

    def report(self, error: CuecardError) -> None:
        """Log that search goes on by words, once for each outage."""
        if not self._failing:
            self._failing = True
            logger.warning("searching by words alone, as %s gave no embeddings: %s", self.id, error)

    def _embed(self, texts: Sequence[str], *, is_query: bool, urgent: bool) -> Floats:
        parts = [
            service.embed(texts, is_query=is_query, urgent=urgent) * np.float32(sqrt(share))
            for service, share in self._services.items()
        ]
        matrix = np.hstack(parts)
        self._failing, self.size = False, matrix.shape[1]
        return matrix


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
    return Embedder(_model_id(client, model), {EmbeddingService(model, lambda urgent: client): 1})


@cache
def _local_embedder(name: str) -> Embedder:
    from cuecard.search.local import LocalServer, local_model

    shares, floors = local_model(name)
    services = {EmbeddingService(source, LocalServer(source).client): share for source, share in shares.items()}
    id = "local:" + " + ".join(f"{share:g} {source}" for source, share in shares.items())
    return Embedder(id, services, floors, LONGEST_LOCAL_TEXT)


@lru_cache(32)
def _provider_embedder(name: str, base_url: str, api_key: str, environ: frozenset[tuple[str, str]]) -> Embedder:
    """Memories are opened for each request, and must share what is known of an outage."""
    patient, model = connect(name, base_url, api_key, dict(environ))
    prompt, _ = connect(name, base_url, api_key, dict(environ), max_retries=0)
    service = EmbeddingService(model, lambda urgent: prompt if urgent else patient)
    return Embedder(_model_id(patient, model), {service: 1})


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
