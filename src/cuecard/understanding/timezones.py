"""Time zones such as `Europe/Amsterdam`, and moving a time into one."""

import re
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from functools import cache, lru_cache

from cuecard.errors import did_you_mean

_NAME = re.compile(r"[A-Z][\w+-]{0,30}(?:/[\w+-]{1,30}){0,2}", re.ASCII)


def find_zone(name: object) -> tzinfo | None:
    """The zone with this name in the IANA database."""
    return _load(name) if isinstance(name, str) and _NAME.fullmatch(name) else None


@lru_cache(maxsize=1024)
def _load(name: str) -> tzinfo | None:
    from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

    with suppress(ZoneInfoNotFoundError, OSError, ValueError):
        return ZoneInfo(str(name))
    return None


def check_zone(name: object, error: type[Exception]) -> None:
    """Raise the error unless this is `None` or a zone's name."""
    if name is not None and not find_zone(name):
        shown = str(name)[:60]
        advice = did_you_mean(shown, _names()) or "; write one such as `Europe/Amsterdam` or `UTC`"
        raise error(f"there is no time zone named `{shown}`{advice}")


@cache
def _names() -> list[str]:
    from zoneinfo import available_timezones

    return sorted(available_timezones())


def in_zone(time: datetime, zone: tzinfo) -> datetime:
    """The time on that zone's clocks. One without an offset is already meant there.

    `datetime.UTC` stands for a zone that nobody has named. A time then keeps the offset that it has.
    """
    time = time.replace(tzinfo=time.tzinfo or zone)
    # By way of UTC, so that a time which the clocks skip becomes the one that they show.
    return time.astimezone(UTC).astimezone(time.tzinfo if zone is UTC else zone)
