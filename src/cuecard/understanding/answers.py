"""The one rule: a reply is read if it holds exactly one candidate and the rest casts no doubt on it."""

from collections.abc import Sequence
from datetime import datetime

from cuecard.understanding.doubts import QUESTION_MARKS, doubts, is_clear, is_commented_on
from cuecard.understanding.entities import TIME_KINDS, Found, find_entities
from cuecard.understanding.lexicon import lexicon
from cuecard.understanding.patterns import Match
from cuecard.understanding.reply import Reply, Span, outside, parse
from cuecard.understanding.terms import term_at


def read_value(kind: str, text: str, locale: str, now: datetime, question: str = "") -> Found | None:
    """The one value of this kind that the reply clearly gives."""
    found = find_entities(kind, text, locale, now)
    if len(found) != 1:
        return None
    reply = parse(text, locale)
    return found[0] if _are_clear(reply, found, [found[0].span, *_answered_no(reply, question)]) else None


def _answered_no(reply: Reply, question: str) -> list[Span]:
    """At "Are you leaving today?", the "No" of "No, on Friday" answers that, and denies nothing after it."""
    first, second = term_at(reply.tokens, 0), term_at(reply.tokens, 1)
    if second.key not in (",", ".", "!") or "no" not in reply.words.yes_no.roles.get(first.key, ()):
        return []
    asking = [term for kind, term in doubts(parse(question, reply.locale)) if kind == "question"]
    return [(first.start, first.end)] if any("opener" in term.roles for term in asking) else []


def read_time(text: str, locale: str, now: datetime) -> datetime | None:
    """Like `read_value`, but in a language with no file here it also takes any full date that `dateparser` knows."""
    if found := read_value("time", text, locale, now):
        return datetime.fromisoformat(str(found.value))
    words = lexicon(locale)
    if words.is_known or len(text) > 100 or text.isdecimal():
        return None
    import dateparser

    settings = {"RELATIVE_BASE": now.replace(tzinfo=None), "STRICT_PARSING": True}
    try:
        time: datetime | None = dateparser.parse(text, languages=[words.code], settings=settings)
    except (ValueError, OverflowError):
        return None
    return time and time.replace(tzinfo=time.tzinfo or now.tzinfo)


def is_answer(match: Match, text: str, locale: str, now: datetime, *, has_words: bool) -> bool:
    """Whether what a pattern matched is the reply's answer. `has_words` says whether the pattern names words."""
    reply, span = parse(text, locale), (match.start, match.end)
    entities = [capture for capture in match.captures.values() if isinstance(capture, Found)]
    if entities:
        kinds = {entity.kind for entity in entities}
        rivals = [found for kind in kinds for found in find_entities(kind, text, locale, now)]
        is_inside = all(match.start <= rival.start < match.end for rival in rivals if rival.kind in ("email", "url"))
        return is_inside and _are_clear(reply, entities, [span])
    if not has_words:  # a regex or a count of tokens, which may ask for any text at all
        rest = [token for _, token in outside(reply.tokens, [span]) if token.is_word]
        return not rest or is_clear(reply, [span]) or (not reply.words.is_known and not any(doubts(reply, [span])))
    # A pattern such as "where be _ parcel" asks for a question, and so expects its mark.
    around = [(0, match.start), (match.end, len(text))]
    wants_question = any(kind == "question" for kind, _ in doubts(reply, around))
    return all(wants_question and term.key in QUESTION_MARKS for _, term in doubts(reply, [span]))


def _are_clear(reply: Reply, entities: Sequence[Found], spans: Sequence[Span]) -> bool:
    if any(entity.kind == "email" and _may_be_longer(reply, entity) for entity in entities):
        return False
    about_time = any(entity.kind in TIME_KINDS for entity in entities)
    return is_clear(reply, spans, about_time=about_time) and not (about_time and is_commented_on(reply, spans[0][1]))


def _may_be_longer(reply: Reply, address: Found) -> bool:
    """ "pat smith@example.com" and "pat@example.co m" may each be one address with a slip in it."""
    start, end = address.span
    words = [token for token in reply.tokens if token.is_word]
    before = next((word for word in reversed(words) if word.end <= start), None)
    after = next((word for word in words if word.start >= end), None)
    if before and reply.text[before.end : start].strip() in ("", ".", "_", "-"):
        is_known = before.key in reply.words.small_words or before.key in reply.words.values.roles
        if not is_known:
            return True
    if not after or reply.text[end : after.start].strip() not in ("", "."):
        return False
    return len(after.key) <= 3 and after is words[-1] and "polite" not in reply.words.yes_no.roles.get(after.key, ())
