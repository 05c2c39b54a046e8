"""The entities that rules can find in a text. Each kind's module is imported when it is first needed."""

import re
from collections.abc import Mapping
from datetime import datetime
from importlib import import_module
from types import MappingProxyType
from typing import NamedTuple

KINDS = {
    "amount_of_money": ("numbers", "find_money"),
    "code": ("codes", "find_codes"),
    "date": ("times", "find_dates"),
    "duration": ("durations", "find_durations"),
    "email": ("contacts", "find_emails"),
    "number": ("numbers", "find_numbers"),
    "ordinal": ("numbers", "find_ordinals"),
    "percent": ("numbers", "find_percents"),
    "phone_number": ("contacts", "find_phone_numbers"),
    "time": ("times", "find_times"),
    "url": ("contacts", "find_urls"),
}
TIME_KINDS = ("date", "time")
UNSUPPORTED_KINDS = frozenset(
    re.findall(
        r"\w+",
        """credit_card_number distance event fac gpe language law loc moment money norp org person product quantity
        temperature volume work_of_art""",
    )
)
"""The language has these too, but no rule here finds them."""


class Found(NamedTuple):
    kind: str
    value: str | float
    raw: str
    start: int = 0
    extra: Mapping[str, str | None] = MappingProxyType({})

    @property
    def span(self) -> tuple[int, int]:
        return self.start, self.start + len(self.raw)


def find_entities(kind: str, text: str, locale: str, now: datetime) -> list[Found]:
    """Each whole value of a kind in the text, in order. Part of a number or of a time is never among them."""
    if kind not in KINDS:
        return []
    module, function = KINDS[kind]
    return list(getattr(import_module(f"{__name__}.{module}"), function)(text, locale, now))
