"""Replies that do something other than answer: they ask, back out or correct."""

import re
from typing import Literal, NamedTuple

from cuecard.understanding.doubts import QUESTION_MARKS, doubts, has_other_value, is_number
from cuecard.understanding.reply import Reply, parse
from cuecard.understanding.terms import CLAUSE_MARKS, NOTHING, Term, term_at
from cuecard.understanding.yes_no import YesNo, read_yes_no

MAX_LEAD = 200
"""Characters in which a yes or a no is looked for ahead of the rest."""


class Lead(NamedTuple):
    """A clear yes or no with more after it."""

    answer: bool
    rest: str
    is_question: bool
    """Whether the rest is nothing but a separate question."""


def leading_answer(text: str, locale: str, question: str = "", pair: YesNo | None = None) -> Lead | None:
    """Part "Yes, that's right. Where do I park?" and "No, I meant 1043". A bare yes or no gives nothing.

    The answer may hang on what follows it, so it must not reach a script on this reading alone.
    """
    if read_yes_no(text, locale, question, pair) is not None:
        return None
    reply = parse(text, locale)
    cuts = {token.end for token in reply.tokens if token.key in CLAUSE_MARKS and token.key != "¿"}
    cuts |= {term.start for kind, term in doubts(reply) if kind == "question" and term.is_word}
    first = term_at(reply.words.yes_no.group(reply.tokens), 0)
    cuts |= {first.end} if "no" in first.roles else set()
    for cut in sorted((cut for cut in cuts if cut <= MAX_LEAD), reverse=True):
        answer, rest = read_yes_no(text[:cut], locale, question, pair), text[cut:].strip()
        if answer is not None and rest:
            is_separate = _is_separate_question(rest, locale) and (
                not answer or _leaves_yes_alone(text[:cut], rest, locale)
            )
            return Lead(answer, rest, is_separate)
    return None


def _leaves_yes_alone(lead: str, rest: str, locale: str) -> bool:
    """Before a question, "ok" and "sure" only take the floor. Nor may the question weigh the decision or its terms."""
    words, question = parse(lead, locale).words, parse(rest, locale)
    if not any("yes" in term.roles for term in words.yes_no.group(parse(lead, locale).tokens)):
        return False
    if any(kind != "question" for kind, _ in doubts(question)) or has_other_value(question, (), about_time=True):
        return False
    terms = [
        term for table in (words.doubts, words.yes_no, words.interruptions) for term in table.group(question.tokens)
    ]
    return all({"request", "yes", "no", "hesitation"}.isdisjoint(term.roles) for term in terms)


def _is_separate_question(text: str, locale: str) -> bool:
    """Each sentence asks, and none sets a condition, objects or asks for a change."""
    reply = parse(text, locale)
    found = list(doubts(reply))
    if any(kind in ("contrast", "correction") for kind, _ in found) or _cancels(reply) or _corrects(reply):
        return False
    if any(kind == "condition" and term.start == 0 and "opener" not in term.roles for kind, term in found):
        return False
    sentences = re.split(r"(?<=[.!?])\s+", text)
    return all(_asks(parse(sentence, locale)) for sentence in sentences)


def interruption(text: str, locale: str) -> Literal["cancellation", "correction", "question"] | None:
    """What free text looks like, if not like an answer. In a language with no file, only a question mark tells."""
    reply = parse(text, locale)
    if _cancels(reply):
        return "cancellation"
    if _corrects(reply):
        return "correction"
    has_mark = not QUESTION_MARKS.isdisjoint(token.key for token in reply.tokens)
    return "question" if has_mark or _asks(reply) else None


def _asks(reply: Reply) -> bool:
    """It has a question mark that ends no request, or begins as a question does. "When I open it" does not."""
    asking = [term for kind, term in doubts(reply) if kind == "question"]
    if any(term.key in QUESTION_MARKS for term in asking):
        return True
    terms = reply.words.doubts.group(reply.tokens)
    first, second, *_ = [*(term for term in terms if term.is_word and "lead_in" not in term.roles), NOTHING, NOTHING]
    has_subject = " " in first.key or second.key in reply.words.small_words  # "was it damaged", not "was damaged"
    if {"question", "asks_first"}.isdisjoint(first.roles) and not ("opener" in first.roles and has_subject):
        return False
    return not any("statement" in term.roles and term.start == first.start for term in _terms(reply))


def _terms(reply: Reply) -> list[Term]:
    return reply.words.interruptions.group(reply.tokens)


def _cancels(reply: Reply) -> bool:
    """A word such as "stop" cancels in a clause with no subject of its own, and so not in "it won't stop beeping"."""
    has_word, has_subject = False, False
    for term in _terms(reply):
        if "strong_cancellation" in term.roles:
            return True
        if term.key in CLAUSE_MARKS:
            if has_word and not has_subject:
                return True
            has_word, has_subject = False, False
        elif "cancellation" in term.roles:
            has_word = True
        elif term.is_word and "filler" not in term.roles and term.key not in reply.words.small_words:
            has_subject = True
    return has_word and not has_subject


def _corrects(reply: Reply) -> bool:
    """It says so, or it begins with a word such as "sorry" and gives a number."""
    terms = _terms(reply)
    if any("correction" in term.roles for term in terms):
        return True
    apologises = "apology" in term_at(terms, 0).roles
    numbers = [index for index in range(len(reply.terms)) if is_number(reply.terms, index)]
    return apologises and any("unit" not in term_at(reply.terms, index + 1).roles for index in numbers)
