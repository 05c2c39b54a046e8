"""The embedding models that run on this machine, each in a llama.cpp process that starts when it is first needed."""

import threading
import time
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from typing import NamedTuple

from cuecard.errors import CuecardError
from cuecard.models.client import Client
from cuecard.models.embedded import require_extra, serve_embeddings
from cuecard.search.blend import Floors
from cuecard.search.names import LOCAL, MULTILINGUAL

START_SECONDS = 10.0
RESTART_SECONDS = 30.0
"""A model that could not be fetched or started is left alone for this long."""


class LocalModel(NamedTuple):
    shares: dict[str, float]
    """Repositories on Hugging Face, or GGUF files, each with its share in a similarity."""
    floors: Floors | None = None
    """From the similarities in the sets of `benchmarks/retrieval.py`."""


MODELS = {
    # The first is better on articles and the second on short facts, and together they beat each. The similarities of
    # the first lie five times as close together, so these shares give it only a little more say than the second.
    LOCAL: LocalModel(
        {"intfloat/e5-small-v2": 0.88, "sentence-transformers/all-MiniLM-L6-v2": 0.12}, Floors(0.67, 0.74)
    ),
    MULTILINGUAL: LocalModel({"sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": 1}, Floors(0.12, 0.22)),
}


def local_model(name: str) -> LocalModel:
    require_extra(f"the embedding `{name}`", "; or name a provider's embedding model")
    return MODELS.get(name) or LocalModel({name.partition(":")[2]: 1})


class LocalServer:
    """One model's process. Threads share it, it is started again if it dies, and it ends with ours."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._starting, self._resources = threading.Lock(), ExitStack()
        self._running: tuple[Client, Callable[[], bool]] | None = None
        self._failure, self._failed_until = "", 0.0
        weakref.finalize(self, self._resources.close)

    def client(self, urgent: bool) -> Client:
        """An urgent request does not wait for a download that another thread has begun."""
        if not self._starting.acquire(timeout=START_SECONDS if urgent else -1):
            raise CuecardError("the model is still being fetched")
        try:
            if self._running:
                client, is_alive = self._running
                if is_alive():
                    return client
            return self._start()
        finally:
            self._starting.release()

    def _start(self) -> Client:
        if time.monotonic() < self._failed_until:
            raise CuecardError(self._failure)
        self._resources.close()
        try:
            self._running = self._resources.enter_context(serve_embeddings(self._source))
        except CuecardError as error:
            self._failure, self._failed_until = str(error), time.monotonic() + RESTART_SECONDS
            raise
        return self._running[0]
