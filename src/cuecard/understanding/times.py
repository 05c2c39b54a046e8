"""Dates and times as people type them. Rules find them, since `dateparser` alone takes "a" or "12" for a date."""

from __future__ import annotations

import re
from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import lru_cache
from itertools import islice

from cuecard.understanding.locales import conventions

MAX_TIMES = 100

_CLOCK = (
    r"(?:[01]?\d|2[0-3]):[0-5]\d(?::[0-5]\d)?(?:\ ?[ap]\.?m)?|(?:1[0-2]|0?[1-9])(?:\.[0-5]\d)?\ ?[ap]\.?m|noon|midnight"
)
_ISO = r"\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-]\d\d:\d\d)?"


def find_times(text: str, locale: str, now: datetime) -> Iterator[tuple[tuple[int, int], str | None]]:
    for found in islice(_rule(locale).finditer(text), MAX_TIMES):
        time = _read(found, locale, now)
        yield found.span(), time.isoformat() if time else None


def read_time(text: str, locale: str, now: datetime) -> datetime | None:
    """The time that the whole text names."""
    if found := _rule(locale).fullmatch(text):
        return _read(found, locale, now)
    return None if len(text) > 100 or text.isdecimal() else _parse(text, locale, now, STRICT_PARSING=True)


def _read(found: re.Match[str], locale: str, now: datetime) -> datetime | None:
    if found["moment"]:
        return _parse(found["moment"], locale, now)
    named, day = found["day"], now.replace(hour=0, minute=0, second=0, microsecond=0)
    if named and named.lower() != "tonight":
        has_year = re.search(r"\d{4}|\d[-/.]\d+[-/.]\d", named)
        # The search starts from the eve, so that today's own date is not put off for a year.
        base = day - timedelta(seconds=1) if re.search(r"\d", named) else day
        if not (parsed := _parse(named, locale, base, PREFER_DATES_FROM="current_period" if has_year else "future")):
            return None
        day = datetime(parsed.year, parsed.month, parsed.day, tzinfo=now.tzinfo)
    if not (clock := (found["before"] or found["after"] or found["hour"] or found["alone"] or "").lower()):
        return day
    numbers = [int(digits) for digits in re.findall(r"\d+", clock)] or [12 if clock == "noon" else 0]
    hour, minute, second = [*numbers, 0, 0][:3]
    said_late = re.search(r"(?i)\d ?p|afternoon|evening|tonight", found[0])
    unlikely_early = found["hour"] and not found["part"] and hour < 7
    if "a" in clock:
        hour %= 12
    elif (said_late or unlikely_early) and 0 < hour < 12:
        hour += 12
    time = day.replace(hour=hour, minute=minute, second=second)
    return time if named or time >= now else time + timedelta(days=1)


def _parse(text: str, locale: str, now: datetime, **settings: object) -> datetime | None:
    import dateparser

    order = "".join(dict.fromkeys(re.findall("[DMY]", conventions(locale).date_formats["short"].pattern.upper())))
    settings |= {
        "DATE_ORDER": "YMD" if re.match(r"\d{4}\b", text) else order,
        "RELATIVE_BASE": now.replace(tzinfo=None),
        "PARSERS": ["relative-time", "absolute-time"],
    }
    try:
        time: datetime | None = dateparser.parse(text, languages=_languages(locale), settings=settings)
    except (ValueError, OverflowError):
        return None
    if time and (numeric := re.match(r"\d{4}[-/](\d+)", text)) and int(numeric[1][:3]) != time.month:
        return None  # the library swaps an impossible month with the day
    return time and time.replace(tzinfo=time.tzinfo or now.tzinfo)


def _languages(locale: str) -> list[str]:
    from dateparser.data.languages_info import language_order

    return [code for code in dict.fromkeys([conventions(locale).language, "en"]) if code in language_order]


@lru_cache(maxsize=64)
def _rule(locale: str) -> re.Pattern[str]:
    from dateparser.languages.loader import default_loader

    months, days = set[str](), set[str]()
    for code in _languages(locale):
        names, relative = conventions(code), default_loader.get_locale(code).info["relative-type"]
        months.update(
            name.rstrip(".") for width in ("wide", "abbreviated") for name in names.months["format"][width].values()
        )
        days.update(names.days["format"]["wide"].values())
        days.update(*(relative.get(key, ()) for key in ("2 day ago", "1 day ago", "0 day ago", "in 1 day", "in 2 day")))
    month, day = ("|".join(map(re.escape, sorted(words, key=len, reverse=True))) for words in (months, days))
    return re.compile(
        rf"""(?<![\w:])(?:
            (?P<moment>{_ISO}|in\ (?:\d{{1,3}}|an?)\ (?:minute|hour|day|week|month)s?)
          | (?:(?P<before>{_CLOCK})[.,]?\ (?:on\ )?)?
            (?P<day>\d{{4}}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{{4}}|\d\d?/\d\d?/\d\d
              | (?:(?:{day}),?\ )?
                (?:\d\d?(?:st|nd|rd|th|\.)?\ (?:of\ |de\ )?(?:{month})|(?:{month})\ (?:[0-2]?\d|3[01])(?:st|nd|rd|th)?)
                (?:,?\ (?:de\ )?\d{{4}}|(?![a-z]*,?\ '?\d\d(?:[.,!?]?$|[.,]\ )))  # a year of two digits is no date
              | (?:next\ |last\ |(?:the\ )?day\ after\ )?(?:{day})|tonight)
            (?:\ (?P<part>morning|afternoon|evening))?
            (?:,?\ (?:[^\W\d]{{1,3}}\ ){{0,2}}(?P<after>{_CLOCK})|\ at\ (?P<hour>[01]?\d|2[0-3]))?
          | (?P<alone>{_CLOCK})
        )(?!\w|:\d)""",
        re.IGNORECASE | re.VERBOSE,
    )
