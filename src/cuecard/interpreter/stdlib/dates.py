"""Dates, which are ISO 8601 strings, and durations."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo

from cuecard.errors import ScriptRuntimeError, did_you_mean
from cuecard.interpreter.environment import Environment
from cuecard.interpreter.registry import builtin
from cuecard.interpreter.values.coerce import UNIT_SECONDS, as_integer, as_number, shown
from cuecard.interpreter.values.texts import as_text, parts_of
from cuecard.interpreter.values.types import Value, plain, sized, text
from cuecard.language.origins import authored, is_trusted
from cuecard.understanding.locales import conventions
from cuecard.understanding.timezones import check_zone, find_zone, in_zone
from cuecard.understanding.tokens import MAX_TEXT

_MONTHS = {"months": 1, "years": 12}
_CALENDAR_UNITS = ("days", "weeks", *_MONTHS)
"""These go by the zone's clocks, on which a day can have 23 or 25 hours."""


def moment(value: Value, zone: tzinfo = UTC) -> datetime:
    """The time that an ISO 8601 string names, on the clocks of a zone."""
    with suppress(ValueError, OverflowError):
        return in_zone(datetime.fromisoformat(text(value).strip()), zone)
    raise ScriptRuntimeError(
        f'a date is written like "2031-05-17T09:30:00Z", not {shown(value)}; `date_parse` reads other forms'
    )


@builtin()
def date_now(context: Environment) -> str:
    return context.now.isoformat(timespec="seconds")


@builtin()
def date_parse(context: Environment, value: Value) -> str | None:
    with suppress(ScriptRuntimeError):
        return moment(value, context.zone).isoformat()
    from cuecard.understanding.answers import read_time

    written = " ".join(text(value).split())
    time = read_time(written, context.locale, context.now) if len(written) <= MAX_TEXT else None
    return time.isoformat() if time else None


@builtin()
def date_add(context: Environment, date: Value, count: Value, unit: Value) -> str:
    from dateutil.relativedelta import relativedelta

    start, name = moment(date, context.zone), _unit(unit)
    try:
        span: relativedelta | timedelta
        if name in _MONTHS:
            span = relativedelta(months=as_integer("date_add", count) * _MONTHS[name])
        else:
            span = timedelta(seconds=as_number("date_add", count) * UNIT_SECONDS[name])
        if span and name in _CALENDAR_UNITS:
            return in_zone(start + span, context.zone).isoformat()
        return (start.astimezone(UTC) + span).astimezone(start.tzinfo).isoformat()
    except (OverflowError, ValueError) as error:
        raise ScriptRuntimeError("`date_add` would go outside the years 1 to 9999") from error


@builtin()
def date_diff(context: Environment, later: Value, earlier: Value, unit: Value = "seconds") -> int:
    from dateutil.relativedelta import relativedelta

    end, start, name = moment(later, context.zone), moment(earlier, context.zone), _unit(unit)
    if name not in _CALENDAR_UNITS:  # Python subtracts two times of one zone by their clocks
        end, start = end.astimezone(UTC), start.astimezone(UTC)
    if name in UNIT_SECONDS:
        return int((end - start) / timedelta(seconds=UNIT_SECONDS[name]))
    try:
        between = relativedelta(end, start)
    except (OverflowError, ValueError) as error:
        raise ScriptRuntimeError("`date_diff` would go outside the years 1 to 9999") from error
    return int((between.years * 12 + between.months) / _MONTHS[name])


def _unit(unit: Value) -> str:
    name = text(unit).removesuffix("s") + "s"
    if name not in (units := UNIT_SECONDS | _MONTHS):
        raise ScriptRuntimeError(f"a unit of time is one of :{', :'.join(units)}; not {shown(unit)}")
    return name


@builtin()
def date_format(context: Environment, date: Value, layout: Value, *, timezone: Value = None) -> str:
    check_zone(plain(timezone), ScriptRuntimeError)
    zone = find_zone(plain(timezone)) or context.zone
    time, names = moment(date, zone), conventions(context.locale)
    months, days, half = names.months["format"], names.days["format"], "AM" if time.hour < 12 else "PM"
    short = {"M": time.month, "D": time.day, "h12": time.hour % 12 or 12}
    padded = {"h24": time.hour, "m": time.minute, "s": time.second, "YY": time.year % 100}
    tokens = {name: str(count) for name, count in short.items()}
    tokens |= {name: f"{count:02}" for name, count in padded.items()}
    tokens |= {f"0{name}": f"{count:02}" for name, count in (short | padded).items()}
    tokens |= {"YYYY": f"{time.year:04}", "AM": half, "am": half.lower()}
    for suffix, width in (("full", "wide"), ("short", "abbreviated")):
        tokens |= {f"M{suffix}": months[width][time.month], f"WD{suffix}": days[width][time.weekday()]}

    def fill(found: re.Match[str]) -> str:
        if found[1] not in tokens:
            raise ScriptRuntimeError(f"`date_format` has no token `{found[0]}`{did_you_mean(found[1], tokens)}")
        return tokens[found[1]]

    result = sized(re.sub(r"\{([\w:]{1,20})\}", fill, text(layout)))
    return authored(result) if all(is_trusted(part.origin) for part in parts_of(as_text(layout))) else result
