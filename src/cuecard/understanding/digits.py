"""Numbers that are written in digits."""

import re
from functools import lru_cache

from cuecard.understanding.locales import conventions


def read_number(text: str, locale: str) -> float | None:
    """Digits with a decimal point or comma and perhaps thousands marks. Only `1,234` and `1.234` need the locale."""
    if len(text) > 300 or not (found := re.fullmatch(r"([-+]?)(\d*(?:[.,]\d+)*)", text)) or not found[2]:
        return None
    sign, digits = found.groups()
    grouped = re.fullmatch(r"(?!0)\d{1,3}([.,])(?:\d{2,3}\1)*\d{3}(?!\1)([.,]\d+)?", digits)
    if grouped and (len(digits) > 7 or grouped[2] or grouped[1] != number_symbol("decimal", locale)):
        digits = digits.replace(grouped[1], "")
    if digits.isdecimal():
        return int(sign + digits)
    digits = digits.replace(",", ".")
    return float(sign + digits) if digits.count(".") == 1 else None


@lru_cache(maxsize=128)
def number_symbol(name: str, locale: str) -> str:
    """The locale's `decimal` or `group` mark."""
    return str(conventions(locale).number_symbols["latn"][name])
