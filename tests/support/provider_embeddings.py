"""The strict provider's embeddings, from a model that knows a few groups of words to mean the same."""

import random
import re
from functools import cache

from cuecard.errors import ProviderError
from tests.support.provider_formats import Refused

SYNONYMS = [
    "live lives lived moved home resides",
    "refund refunds reimbursed money",
    "delivery shipping parcel arrive",
    "dog puppy pet",
    "vegetarian meat diet",
]
MEANINGS = {word: group for group in SYNONYMS for word in group.split()}


@cache
def _direction(meaning, size):
    generator = random.Random(meaning)
    weight = 3 if meaning in SYNONYMS else 1
    return [weight * generator.gauss(0, 1) for _ in range(size)]


class Embeddings:
    """`texts` has all that it embedded. Set `down` for an outage, and `longest` or `most` for a request's limits."""

    def __init__(self):
        self.texts, self.down = [], False
        self.size, self.longest, self.most = 256, 32_000, 2048

    def answer(self, body):
        if self.down:
            raise ProviderError("the service is unavailable", status=503)
        if not body.get("model") or body.keys() - {"model", "input", "encoding_format", "dimensions", "user"}:
            raise Refused("a request has a model and an input")
        texts = [body["input"]] if isinstance(body["input"], str) else body["input"]
        if not 0 < len(texts) <= self.most or not all(0 < len(text) <= self.longest for text in texts):
            raise Refused("the input is empty or too long")
        self.texts += texts
        data = [{"object": "embedding", "index": n, "embedding": self.vector(text)} for n, text in enumerate(texts)]
        return {"object": "list", "data": data[::-1], "model": body["model"]}  # only `index` tells the order

    def vector(self, text):
        meanings = [MEANINGS.get(word, word) for word in re.findall(r"\w{3,}", text.lower())] or [text]
        return [round(sum(column), 4) for column in zip(*(_direction(one, self.size) for one in meanings), strict=True)]
