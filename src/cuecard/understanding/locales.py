"""Locales such as `nl` or `en_GB.FORMAL`: their conventions, and choosing among the versions of a text."""

from __future__ import annotations

import re
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from babel import Locale

_LOCALE = re.compile(r"([a-z]{2,3})((?:[-_][a-z0-9]{2,4})*)(\.(?:in)?formal)?", re.IGNORECASE)


def canonical(locale: str) -> str | None:
    """`nl-be.formal` as `nl_BE.FORMAL`; nothing if it is no locale."""
    match = _LOCALE.fullmatch(locale)
    return match and match[1].lower() + locale[match.end(1) :].replace("-", "_").upper()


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


def fallbacks(*locales: str | None) -> list[str]:
    """The canonical locales to try for these, best first: `nl_BE.FORMAL`, `nl_BE`, `nl.FORMAL`, `nl`."""
    found = []
    for locale in locales:
        if match := _LOCALE.fullmatch(canonical(locale or "") or ""):
            language, region, register = match.groups("")
            found += [language + region + register, language + region, language + register, language]
    return list(dict.fromkeys(found))


def localized(value: Any, locale: str | None, default_locale: str | None) -> Any:
    """The version of a `$i18n` map for the locale, else for the default, else its first. Other values as they are."""
    if not isinstance(value, dict) or value.get("$i18n") is not True:
        return value
    versions = {canonical(key) or key: item for key, item in value.items() if key != "$i18n" and item is not None}
    return next((versions[key] for key in (*fallbacks(locale, default_locale), *versions) if key in versions), None)
