"""The one rule: a reply is read if it holds exactly one candidate and the rest casts no doubt on it."""

from collections.abc import Sequence
from datetime import datetime

from cuecard.understanding.doubts import QUESTION_MARKS, doubts, is_clear
from cuecard.understanding.entities import TIME_KINDS, Found, find_entities
from cuecard.understanding.patterns import Match
from cuecard.understanding.reply import Reply, outside, parse


def read_value(kind: str, text: str, locale: str, now: datetime) -> Found | None:
    """The one value of this kind that the reply clearly gives."""
    found = find_entities(kind, text, locale, now)
    return found[0] if len(found) == 1 and _are_clear(parse(text, locale), found, found[0].span) else None


def is_answer(match: Match, text: str, locale: str, now: datetime, *, has_words: bool) -> bool:
    """Whether what a pattern matched is the reply's answer. `has_words` says whether the pattern names words."""
    reply, span = parse(text, locale), (match.start, match.end)
    entities = [capture for capture in match.captures.values() if isinstance(capture, Found)]
    if entities:
        kinds = {entity.kind for entity in entities}
        rivals = [found for kind in kinds for found in find_entities(kind, text, locale, now)]
        is_inside = all(match.start <= rival.start < match.end for rival in rivals if rival.kind in ("email", "url"))
        return is_inside and _are_clear(reply, entities, span)
    if not has_words:  # a regex or a count of tokens, which may ask for any text at all
        rest = [token for _, token in outside(reply.tokens, [span]) if token.is_word]
        return not rest or is_clear(reply, [span]) or (not reply.words.is_known and not any(doubts(reply, [span])))
    # A pattern such as "where be _ parcel" asks for a question, and so expects its mark.
    around = [(0, match.start), (match.end, len(text))]
    wants_question = any(kind == "question" for kind, _ in doubts(reply, around))
    return all(wants_question and term.key in QUESTION_MARKS for _, term in doubts(reply, [span]))


def _are_clear(reply: Reply, entities: Sequence[Found], span: tuple[int, int]) -> bool:
    if any(entity.kind == "email" and _may_begin_earlier(reply, entity) for entity in entities):
        return False
    return is_clear(reply, [span], about_time=any(entity.kind in TIME_KINDS for entity in entities))


def _may_begin_earlier(reply: Reply, address: Found) -> bool:
    """ "pat smith@example.com" may be one address with a slip in it."""
    word = next((token for token in reversed(reply.tokens) if token.end <= address.start and token.is_word), None)
    if not word or reply.text[word.end : address.start].strip() not in ("", ".", "_", "-"):
        return False
    return word.key not in reply.words.small_words and word.key not in reply.words.values.roles
