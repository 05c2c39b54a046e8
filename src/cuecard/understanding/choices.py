"""Which of a question's choices a reply names, by its words or by its value."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from functools import lru_cache

from cuecard.understanding.doubts import QUESTION_MARKS, is_clear, is_time_word
from cuecard.understanding.entities import Found, find_entities
from cuecard.understanding.entities.calendar import CLOCK_FIELDS, DAY_FIELDS, readings
from cuecard.understanding.entities.time_grammar import Clock
from cuecard.understanding.entities.times import mentions
from cuecard.understanding.reply import Reply, Span, parse
from cuecard.understanding.terms import CLAUSE_MARKS, Term, term_at
from cuecard.understanding.yes_no import read_yes_no, side_of, yes_no_pair
from cuecard.words import stem

_VALUE_KINDS = ("time", "amount_of_money", "percent", "duration", "number", "ordinal")
_QUOTES = frozenset("'\"«»*")

_label = lru_cache(maxsize=4096)(Reply)


def read_choice(choices: Sequence[str], text: str, locale: str, now: datetime, question: str = "") -> str | None:
    """The one choice that the reply clearly names."""
    if same := same_choices(choices, text, locale):
        return same[0] if len(same) == 1 else None
    pair = yes_no_pair(choices, locale)
    if pair and (answer := read_yes_no(text, locale, question, pair)) is not None:
        return pair.yes if answer else pair.no
    # A yes or a no is never picked out of a sentence: "no" stands in "I have no idea".
    others = [choice for choice in choices if not (pair and choice in pair[:2]) and not _is_bare_no(choice, locale)]
    reply = parse(text, locale)
    return (_by_value(others, reply, now) or _by_words(others, reply)) if others else None


def same_choices(choices: Sequence[str], text: str, locale: str) -> list[str]:
    """The choices that are all of the reply: exactly, or else but for case, or else but for accents and punctuation."""
    typed = text.strip()
    folded = typed.casefold()
    same = [choice for choice in choices if choice.strip() == typed]
    same = same or [choice for choice in choices if choice.strip().casefold() == folded]
    if same or not typed:
        return same
    tokens = parse(text, locale).tokens
    if not QUESTION_MARKS.isdisjoint(token.key for token in tokens):
        return []
    if not any(token.is_word for token in tokens):
        return [] if typed.isascii() else [choice for choice in choices if typed in choice]  # an emoji
    keys = [token.key for token in _significant(tokens)]
    return [choice for choice in choices if keys == _keys(choice, locale)]


def _is_bare_no(choice: str, locale: str) -> bool:
    return side_of(choice, locale) is False and len(_keys(choice, locale)) == 1


def _significant(tokens: list[Term]) -> list[Term]:
    """Without punctuation. A minus stays, as it changes what a number means."""
    return [
        token
        for index, token in enumerate(tokens)
        if (token.key not in CLAUSE_MARKS and token.key not in _QUOTES)
        or (token.key in "-." and term_at(tokens, index + 1).key[0].isdecimal() and term_at(tokens, index - 1).end != token.start)
    ]


@lru_cache(maxsize=4096)
def _keys(choice: str, locale: str) -> list[str]:
    """A choice's words, and the signs that touch them, as in "C++" and "$5". Emoji need not be typed."""
    tokens = _significant(_label(choice, locale).tokens)
    return [token.key for token in tokens if token.is_word or token.key in "+#$€£¥%-."]


def _by_words(choices: Sequence[str], reply: Reply) -> str | None:
    """Where one choice lies within another, as "Tea" does in "Green tea", the longer stands."""
    tokens = [token for token in _significant(reply.tokens) if token.is_word or token.key in "+#$€£¥%-."]
    keys = [token.key for token in tokens]
    stems = [stem(key) if len(key) > 3 else key for key in keys]
    places: dict[str, list[int]] = {}
    for index, key in enumerate(stems):
        places.setdefault(key, []).append(index)
    hits = []
    for choice in choices:
        wanted = _keys(choice, reply.locale)
        wanted_stems = [stem(key) if len(key) > 3 else key for key in wanted]
        for index in places.get(wanted_stems[0], ()) if wanted else ():
            if stems[index : index + len(wanted)] == wanted_stems:
                hits.append((len(wanted), keys[index : index + len(wanted)] == wanted, index, choice))
    if not hits:
        return None
    size, is_exact, first, choice = max(hits)
    for other_size, other_is_exact, index, other in hits:
        is_within = first <= index and index + other_size <= first + size
        if other != choice and (not is_within or (other_size, other_is_exact) == (size, is_exact)):
            return None
    start, end = tokens[first].start, tokens[first + size - 1].end
    if size == 1 and keys[first] in reply.words.small_words and not _is_alone(reply, tokens, first):
        return None  # the choice "A" in "I want a refund"
    pronouns = [(term.start, term.end) for term in reply.terms if "pronoun" in term.roles and term.start == end + 1]
    label = _label(choice, reply.locale)
    about_time = any(is_time_word(label, term) or "figure" in term.roles for term in label.terms)
    return choice if is_clear(reply, [(start, end), *pronouns], about_time=about_time) else None


def _is_alone(reply: Reply, tokens: list[Term], index: int) -> bool:
    roles = reply.words.yes_no.roles
    return all("polite" in roles.get(token.key, ()) for token in tokens if token is not tokens[index])


def _by_value(choices: Sequence[str], reply: Reply, now: datetime) -> str | None:
    """ "8pm" for "20:00", "two" for "2", and "tomorrow" for "Friday"."""
    clocks = {choice: minutes for choice in choices if (minutes := _time_of_day(choice, reply.locale))}
    if clocks and (said := _said_time_of_day(reply)):
        span, minutes = said
        meant = [choice for choice in clocks if not minutes.isdisjoint(clocks[choice])]
        return meant[0] if len(meant) == 1 and is_clear(reply, [span], about_time=True) else None
    for kind in _VALUE_KINDS:
        values = {
            choice: value
            for choice in choices
            if choice not in clocks and _kind_of(choice, reply.locale) == kind
            if (value := _whole(kind, choice, reply.locale, now))
        }
        found = find_entities(kind, reply.text, reply.locale, now) if values else []
        if len(found) == 1 and is_clear(reply, [found[0].span], about_time=kind == "time"):
            meant = [choice for choice, value in values.items() if _is_same(value, found[0])]
            if len(meant) == 1:
                return meant[0]
    return None


def _is_same(offered: Found, said: Found) -> bool:
    """What the reply leaves open, such as the currency, is as offered."""
    return offered.value == said.value and all(
        value in (None, offered.extra.get(name)) for name, value in said.extra.items()
    )


def _whole(kind: str, choice: str, locale: str, now: datetime) -> Found | None:
    return next((found for found in find_entities(kind, choice, locale, now) if found.raw == choice.strip()), None)


@lru_cache(maxsize=4096)
def _kind_of(choice: str, locale: str) -> str | None:
    if not any(term.roles for term in _label(choice, locale).terms):
        return None
    kinds = ("number", *_VALUE_KINDS)
    return next((kind for kind in kinds if _whole(kind, choice, locale, datetime.now().astimezone())), None)


@lru_cache(maxsize=4096)
def _time_of_day(choice: str, locale: str) -> frozenset[int]:
    """The minutes after midnight that a choice such as "20:00" can be."""
    label = _label(choice, locale)
    if any("number" in term.roles and term.key == choice.strip() for term in label.terms):
        return frozenset()
    said = _said_time_of_day(label)
    if not said or choice[slice(*said[0])] != choice.strip():
        return frozenset()
    return said[1]


def _said_time_of_day(reply: Reply) -> tuple[Span, frozenset[int]] | None:
    """A bare "8" will do, as the choices say what it is."""
    found = [(mention[:2], mention.ends) for mention in mentions(reply)]
    if not found:
        found = [
            ((term.start, term.end), [{"hour": Clock(term.roles["number"])}])
            for term in reply.terms
            if term.roles.get("number") in range(25) and reply.is_only(term.start, term.end)
        ]
    match found:
        case [(span, [fields])] if DAY_FIELDS.isdisjoint(fields) and "zone" not in fields:
            with suppress(ValueError):
                if not CLOCK_FIELDS.isdisjoint(fields):
                    return span, frozenset(minutes % (24 * 60) for minutes in readings(fields))
    return None
