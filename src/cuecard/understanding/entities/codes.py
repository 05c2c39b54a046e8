"""Order numbers, postcodes and the like, which are kept as they were typed."""

import re
from collections.abc import Iterator
from datetime import datetime

from cuecard.understanding.entities import Found
from cuecard.understanding.reply import Reply, parse

MAX_LENGTH = 64

_GROUP = re.compile(r"[^\W_]+(?:[-/_.:,@+][^\W_]+)*")
_NO_CODE = re.compile(r"(?i).*[:,@+].*|\d+\.\d\d?|\d\d?(?:st|nd|rd|th|am|pm)")


def find_codes(text: str, locale: str, _: datetime) -> Iterator[Found]:
    """Letters and digits with a digit among them, in groups that single spaces may part: "SW1A 1AA"."""
    reply = parse(text, locale)
    runs: list[list[re.Match[str]]] = []
    for group in _GROUP.finditer(text):
        follows = bool(runs) and text[runs[-1][-1].end() : group.start()] in (" ", "\xa0", " - ")
        if _has_digit(group[0]) or _is_letter_group(reply, group, follows):
            if follows:
                runs[-1].append(group)
            else:
                runs.append([group])
    for run in runs:
        start, end = run[0].start(), run[-1].end()
        code = text[start:end]
        is_two_codes = len(run) == 2 and len(run[0][0]) == len(run[1][0]) >= 4 and _shape(run[0]) == _shape(run[1])
        is_amount = re.search(r"[$€£%]", text[max(0, start - 1) : end + 1])
        fits = len(code) <= MAX_LENGTH and (len(code) >= 3 or reply.is_only(start, end))
        if fits and _has_digit(code) and not (is_two_codes or is_amount or _NO_CODE.fullmatch(code)):
            yield Found("code", code, code, start)


def _has_digit(text: str) -> bool:
    return any(character.isdecimal() for character in text)


def _shape(group: re.Match[str]) -> str:
    return re.sub(r"\d", "0", group[0])


def _is_letter_group(reply: Reply, group: re.Match[str], follows: bool) -> bool:
    """Whether a word belongs to the code beside it, as in "INV 1042" and "1012 ab"."""
    if group[0].lower() in reply.words.doubts.roles:
        return False
    is_unknown = group[0].lower() not in reply.words.small_words
    if follows and len(group[0]) <= 2 and not reply.text[group.end() : group.end() + 2].strip(" .,!"):
        return is_unknown or group[0].isupper()
    return is_unknown and len(group[0]) <= 4 and group[0].isupper()
