"""The entities that rules can find in a text."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import NamedTuple, TypeAlias

import regex

from cuecard.understanding.locales import conventions, language
from cuecard.understanding.times import find_times
from cuecard.words import UNSPACED

Spotted: TypeAlias = Iterator[tuple[tuple[int, int], str | float | None]]
"""Where each candidate stands, and its value if it turned out to have one."""

UNMATCHABLE = frozenset(
    re.findall(
        r"\w+",
        """amount_of_money credit_card_number date distance duration event fac gpe language law loc moment money norp
        ordinal org percent person product quantity temperature volume work_of_art""",
    )
)
_SMALL = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen
    seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety"""
_NUMBERS = dict(zip(_SMALL.split(), [*range(20), *range(20, 100, 10)], strict=True))
_SCALES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}
_ONES, _TENS = ("|".join(words) for words in (list(_NUMBERS)[:20], list(_NUMBERS)[20:]))
_TO_99 = rf"(?:(?:{_TENS})(?:[ -](?:{_ONES}))?|{_ONES})\b"
_SCALE = rf" (?:{'|'.join(_SCALES)})\b"
_SPELLED = rf"(?ai)\b(?:{_TO_99}|a(?={_SCALE}))(?:{_SCALE}(?: (?:and )?{_TO_99})?){{0,6}}"


class Found(NamedTuple):
    kind: str
    value: str | float
    raw: str


def read_number(text: str, locale: str) -> float | None:
    """Digits with a decimal point or comma and perhaps thousands marks. Only `1,234` and `1.234` need the locale."""
    if len(text) > 300 or not (found := re.fullmatch(r"([-+]?)(\d*(?:[.,]\d+)*)", text)) or not found[2]:
        return None
    sign, digits = found.groups()
    grouped = re.fullmatch(r"(?!0)\d{1,3}([.,])(?:\d{2,3}\1)*\d{3}(?!\1)([.,]\d+)?", digits)
    if grouped and (len(digits) > 7 or grouped[2] or grouped[1] != _decimal_mark(locale)):
        digits = digits.replace(grouped[1], "")
    if digits.isdecimal():
        return int(sign + digits)
    digits = digits.replace(",", ".")
    return float(sign + digits) if digits.count(".") == 1 else None


def _decimal_mark(locale: str) -> str:
    return str(conventions(locale).number_symbols["latn"]["decimal"])


def _numbers(text: str, locale: str, _: datetime) -> Spotted:
    for found in re.finditer(r"(?:(?<![\w.,-])[-.])?(?<![\dA-Za-z])\d+(?:[.,]\d+)*", text):
        yield found.span(), read_number(found[0], locale)
    for found in re.finditer(_SPELLED, text) if language(locale) == "en" else ():
        parts: list[int] = []
        for word in re.split("[ -]", found[0].lower()):
            scale, smaller = _SCALES.get(word), 0
            while scale and parts and parts[-1] < scale:
                smaller += parts.pop()
            parts.append((smaller or 1) * scale if scale else _NUMBERS.get(word, 0))
        yield found.span(), sum(parts)


def _spaced(text: str) -> str:
    """Blank out the scripts that run straight into an address or a number."""
    return regex.sub(rf"(?!\p{{scx=Latin}}){UNSPACED}", " ", text)  # a few marks, such as "·", are Latin too


def _emails(text: str, *_: object) -> Spotted:
    for found in re.finditer(r"(?<![\w+%-])\w[\w.+%'-]{0,63}@(?:[\w-]{1,63}\.){1,8}[^\W\d_]{2,63}", _spaced(text)):
        yield found.span(), found[0]


def _urls(text: str, *_: object) -> Spotted:
    host = r"https?://[\w-]+(?:\.[\w-]+)*|(?:[\w-]{1,63}\.){1,8}(?-i:[a-z]{2,24})(?![\w.+-]{0,64}@)\b"
    path = r"""[/?#](?:[^\s<>"()]|\([^\s<>"()]*\))*(?<![.,;:!?'\]])"""
    for found in re.finditer(rf"(?i)(?<![\w@.-])(?:{host})(?::\d+)?(?:{path})?", text):
        yield found.span(), found[0]


def _phone_numbers(text: str, *_: object) -> Spotted:
    for found in re.finditer(r"(?<![\w+])\+?(?:\(\+?\d+\)|\d)(?:[ .-]?(?:\(\d+\)|\d))*+", _spaced(text)):
        digits = re.sub(r"\D", "", found[0].replace("(0)", "") if "+" in found[0] else found[0])
        other = re.match(r"\d{4}-\d\d-\d\d\b|\d\d?[.-]\d\d?[.-]\d{4}\b|\d+\.\d\d?$", found[0])  # a date or an amount
        yield found.span(), "+" * ("+" in found[0]) + digits if 7 <= len(digits) <= 15 and not other else None


RECOGNISERS: dict[str, Callable[[str, str, datetime], Spotted]] = {
    "email": _emails,
    "number": _numbers,
    "phone_number": _phone_numbers,
    "time": find_times,
    "url": _urls,
}
