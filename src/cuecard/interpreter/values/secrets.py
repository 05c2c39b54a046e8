"""Finding a token or a private answer by its origin, where its spelling is too short or has been changed."""

import hashlib
from base64 import b64decode, b64encode
from collections.abc import Callable, Mapping
from functools import lru_cache

from cuecard.interpreter.values.texts import as_text, is_private, parts_of, token_in
from cuecard.interpreter.values.types import Capture, Template, Value
from cuecard.language.origins import UNKNOWN, Part, Traced
from cuecard.redaction import MASK

PRIVATE_MASK = "••••"


def is_from_token(part: Part) -> bool:
    return token_in([part]) is not None


def without_secrets(value: Value) -> Value:
    """For a text that is about to lose its origins, such as an error's."""
    return without_parts(without_parts(value, is_from_token, MASK), is_private, PRIVATE_MASK)


def without_parts(value: Value, is_secret: Callable[[Part], bool], mask: str) -> Value:
    """A copy of the value, with `mask` in place of those parts of its texts."""
    if isinstance(value, Capture) and value.get("private") and any(map(is_secret, parts_of(as_text(value)))):
        return mask  # its value may be a number, which has no origin
    if isinstance(value, dict):
        return type(value)({key: without_parts(item, is_secret, mask) for key, item in value.items()})
    if isinstance(value, list):
        return [without_parts(item, is_secret, mask) for item in value]
    if isinstance(value, Template):
        return Template(without_parts(value.pieces, is_secret, mask))
    if isinstance(value, Traced) and any(map(is_secret, parts := parts_of(value))):
        return Traced.of(Part(UNKNOWN, mask) if part.text and is_secret(part) else part for part in parts)
    return value


@lru_cache(256)
def _key(token: str) -> bytes:
    """It is slow to make, so that what is stored is of little use in guessing a token."""
    return hashlib.pbkdf2_hmac("sha256", token.encode(errors="replace"), b"cuecard", 20_000, 64)


def fingerprint(token: str) -> str:
    """Tells a token from its successor."""
    return _key(token)[:3].hex()


def stored_key(key: str, tokens: Mapping[str, str]) -> str:
    """A `KV` key in which a digest stands for each token."""
    for token in tokens.values():
        if token in key:
            key = key.replace(token, _stand_in(token))
    return key


def restored_key(stored: str, tokens: Mapping[str, str]) -> str:
    if "[secret " in stored:
        for token in tokens.values():
            stored = stored.replace(_stand_in(token), token)
    return stored


def _stand_in(token: str) -> str:
    return f"[secret {fingerprint(token)}]"


def encrypted(text: str, token: str) -> str:
    """A text that a script made of a token, in a form that only that token opens."""
    from cryptography.hazmat.primitives.ciphers.aead import AESSIV

    return b64encode(AESSIV(_key(token)[32:]).encrypt(text.encode(), None)).decode()


def decrypted(stored: str, token: str) -> str:
    from cryptography.exceptions import InvalidTag
    from cryptography.hazmat.primitives.ciphers.aead import AESSIV

    try:
        return AESSIV(_key(token)[32:]).decrypt(b64decode(stored), None).decode()
    except InvalidTag:  # the token has been replaced
        return MASK
