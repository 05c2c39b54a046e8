"""Whether the clause around a value or a choice gives it, or only talks about it.

No list holds every way to refuse, so the test runs the other way: each word of that clause must be one that people give
an answer with, unless it stands where only a noun or a name can. "Four lattes for the office" gives 4. "Ditch the 4"
and "Friday clashes" give nothing.
"""

from collections.abc import Iterable
from functools import lru_cache
from itertools import dropwhile, takewhile

from cuecard.search.terms import stem
from cuecard.understanding.entities import TIME_KINDS
from cuecard.understanding.reply import Reply, Span
from cuecard.understanding.terms import CLAUSE_MARKS, Term, scan, term_at

MAX_NOUNS = 2
"""Unknown words that may follow a preposition or a count, as in "for the jazz festival" and "2 iced lattes"."""

_BOOKING = frozenset(["action", "object"])
_COUNTS = ("number", "ordinal", "pattern")
_LABELLED = ("code", "email", "phone_number", "url", "pattern")


def is_given(reply: Reply, span: Span, kind: str | None, question: str = "") -> bool:
    """`kind` is that of the entity in the span, or `pattern`, or `None` for the words of a choice."""
    giving = reply.words.giving
    before = giving.group([token for token in reply.tokens if token.end <= span[0]])
    after = giving.group([token for token in reply.tokens if token.start >= span[1]])
    if kind == "number" and _is_added_to(before, after):
        return False
    lead = _clause(reversed(before))[::-1]
    if not _only_names(lead, kind) and not _is_harmless(reply, lead, question, 0):
        return False
    rest = _clause(after)
    if _is_past(reply, term_at(rest, 0)) or (kind not in _LABELLED and _has_outcry(reply, after, question)):
        return False
    is_described = "indefinite" in term_at(lead, len(lead) - 1).roles  # "a large pizza"
    return _is_harmless(reply, rest, question, MAX_NOUNS if kind in _COUNTS else int(is_described))


def _is_past(reply: Reply, word: Term) -> bool:
    """As in "my card expired" and "Friday is booked"."""
    return not word.roles and len(word.key) > 4 and word.key.endswith(tuple(reply.words.file.past_endings))


def _has_outcry(reply: Reply, after: list[Term], question: str) -> bool:
    """Whether the reply ends in a clause of nothing but an unknown word or two, as "terrace, yikes" does."""
    words = list(dropwhile(lambda term: not term.is_word, reversed(after)))
    last = _clause(words)
    if not 0 < len(last) <= MAX_NOUNS or len(last) == len(words):
        return False
    return not any(_is_harmless(reply, [word], question, 0) for word in last)


def _only_names(lead: list[Term], kind: str | None) -> bool:
    """Whether the words ahead only name the value, as "tracking ref", "our budget is" and "the lease ends on" do."""
    first, last = term_at(lead, 0), term_at(lead, len(lead) - 1)
    dates_an_event = kind in TIME_KINDS and "determiner" in first.roles and "preposition" in last.roles
    return kind in _LABELLED or "copula" in last.roles or dates_an_event


def _is_added_to(before: list[Term], after: list[Term]) -> bool:
    """Neither "my wife and 2 kids" nor "2 adults and a baby" is 2."""
    if "and" in term_at(before, len(before) - 1).roles and term_at(before, len(before) - 2).is_word:
        return True
    near = range(MAX_NOUNS + 1)
    return any("and" in term_at(after, at).roles and "determiner" in term_at(after, at + 1).roles for at in near)


def _clause(terms: Iterable[Term]) -> list[Term]:
    """The words up to the first mark or conjunction."""
    inside = takewhile(lambda term: term.key not in CLAUSE_MARKS and {"and", "reason"}.isdisjoint(term.roles), terms)
    return [term for term in inside if term.is_word]


def _is_harmless(reply: Reply, words: list[Term], question: str, nouns: int) -> bool:
    """`nouns` is how many unknown words may come next."""
    is_comment = False
    for index, word in enumerate(words):
        if "preposition" in word.roles:
            nouns, is_comment = MAX_NOUNS, False
        elif "determiner" in word.roles:
            nouns = nouns if is_comment else max(nouns, 1)  # "is a rip-off"
        elif "copula" in word.roles:
            if _is_past(reply, term_at(words, index + 1)):
                return False
            nouns, is_comment = 0, True
        elif word.roles or word.key in reply.words.small_words:
            nouns = 0
        elif nouns or _is_known(reply, word, question) or (_is_name(reply, word) and not is_comment):
            nouns = max(nouns - 1, 0)
        else:
            return False
    return True


def _is_known(reply: Reply, word: Term, question: str) -> bool:
    """Whether it is a verb of giving, belongs with numbers, times or bookings, or repeats the question."""
    words = reply.words
    if word.key.startswith(words.giving_verbs) or word.key in words.values.roles:
        return True
    return not _BOOKING.isdisjoint(words.yes_no.roles.get(word.key, ())) or stem(word.key) in _stems(question)


def _is_name(reply: Reply, word: Term) -> bool:
    """It has a capital, and follows a word in small letters."""
    earlier = reply.text[max(0, word.start - 30) : word.start].split()[-3:]
    return reply.text[word.start].isupper() and any(map(str.islower, earlier)) and earlier[-1][-1].isalnum()


@lru_cache(maxsize=64)
def _stems(question: str) -> frozenset[str]:
    return frozenset(stem(token.key) for token in scan(question[-300:]))
