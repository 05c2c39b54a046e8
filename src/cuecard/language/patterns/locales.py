"""What a locale such as `nl` or `en_GB.FORMAL` says of language and spelling."""

from __future__ import annotations

import re
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from babel import Locale


def language(locale: str) -> str:
    return re.split(r"[-_.]", locale)[0].lower()


@lru_cache(maxsize=64)
def conventions(locale: str) -> Locale:
    """The locale's way with numbers and dates, or else its language's, or else that of English."""
    from babel import Locale, UnknownLocaleError

    for name in (locale.partition(".")[0].replace("-", "_"), language(locale)):
        with suppress(ValueError, UnknownLocaleError):
            return Locale.parse(name)
    return Locale("en")
