"""Keeping secrets out of what is shown, logged and stored."""

import json
from base64 import b64encode
from collections.abc import Callable, Iterable, Mapping
from typing import Any
from urllib.parse import quote, quote_plus

from cuecard.text import replace_surrogates

MASK = "[secret]"
SHORTEST_SECRET = 6
"""Masking a shorter value, such as `1` or `true`, would only garble the text."""


def redact(text: str, secrets: Iterable[str], mask: str = MASK, shortest: int = SHORTEST_SECRET) -> str:
    """The text with `mask` in place of each secret. The longest go first, since one may contain another."""
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= shortest:
            text = text.replace(secret, mask)
    return text


def map_strings(data: Any, change: Callable[[str], str]) -> Any:
    """A copy of JSON data, with `change` applied to every string in it, keys included."""
    if isinstance(data, dict):
        return {map_strings(key, change): map_strings(item, change) for key, item in data.items()}
    if isinstance(data, list):
        return [map_strings(item, change) for item in data]
    return change(data) if isinstance(data, str) else data


def spellings(secrets: Mapping[str, str]) -> dict[str, str]:
    """Each secret in each usual encoding, longest first, under its name and that of the encoding."""
    names = {
        spelling: name + encoding
        for name, secret in secrets.items()
        for encoding, spelling in _encodings(secret).items()
        if min(len(secret), len(spelling)) >= SHORTEST_SECRET
    }
    return {names[spelling]: spelling for spelling in sorted(names, key=len, reverse=True)}


def _encodings(secret: str) -> dict[str, str]:
    """In Base64 of a longer text, such as `user:token`, a secret has three spellings, by where it starts."""
    data = replace_surrogates(secret).encode()
    whole_groups = {f" base64+{skip}": data[skip:][: (len(data) - skip) // 3 * 3] for skip in range(3)}
    forms = {name: b64encode(part).decode() for name, part in (whole_groups | {" base64": data}).items()}
    forms |= {" url": quote(data, safe=""), " query": quote_plus(data, safe="/?:@!$'()*,")}
    return forms | {" json": json.dumps(secret, ensure_ascii=False)[1:-1], "": secret}
