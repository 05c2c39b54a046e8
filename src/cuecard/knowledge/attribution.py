"""Which of the passages that a model was given its reply rests on.

The model is not asked, since it could name an article that it never saw, and a small one cannot cite at all. The reply
is compared with the passages instead.
"""

import re
import tomllib
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from cuecard.messages import Message, Passage, Search, Source
from cuecard.search.terms import query_terms, terms

MIN_TERMS = 3
"""So many of a reply's terms must be in an article to show that it was used, where that is in doubt."""
MIN_SHARE = 0.5

_SENTENCE_END = re.compile(r"(?<=[.!?;:])\s+|(?<=[。！？؟])|\n|,\s+(?=(?:but|maar|aber|mais|pero|mas|ma)\b)")
_NEGATION = re.compile(
    r"\b(no|not|cannot|\w+n['’]t|never|nee|niet|geen|nein|nicht|kein\w*|non|pas|não|нет|не)\b", re.IGNORECASE
)
_CONDITION = re.compile(
    r"\b(if you|als (u|je)|(wenn|falls) (sie|du)|si (vous|tu|no)|se (você|não|non))\b[^,]*", re.IGNORECASE
)
"""As in "If you cannot find the email", which is advice to the user."""
_QUESTION_MARKS = ("?", "？", "؟")


def sources_of(reply: Message, history: Sequence[Message]) -> tuple[Source, ...]:
    """The articles behind a reply, from among those found since the model's last answer. The most used comes first."""
    searches = [search for message in history for search in message.searches]
    passages = [passage for search in reversed(searches) for passage in search.passages]
    if not passages:
        return ()
    sentences = [part.strip() for part in _SENTENCE_END.split(reply.text) if part.strip()]
    affirming = [sentence for sentence in sentences if not _says_no_answer(sentence)]
    statements = [sentence for sentence in affirming if not sentence.endswith(_QUESTION_MARKS)]
    asked = [*(search.query for search in searches), *(one.text for one in history if one.role == "user")]
    stated, denials = _NEGATION.subn(" ", " ".join(statements))
    claims = query_terms(stated) - set(terms(" ".join(asked)))
    latest = _latest_searches(history)
    if len(affirming) == len(sentences) and statements and latest and not reply.calls:
        # A bare "We do not sell that" may rest on nothing but the articles' silence.
        if denials and len(claims) < MIN_TERMS:
            return _covering(claims, passages, least=2) or _best_found(list(filter(_is_on_subject, latest)))
        # A bare yes, or a reply in another language, may share no word with the passage that it comes from.
        return _covering(claims, passages, least=2 if denials else 1) or _best_found(latest)
    shared = claims & {term for passage in passages for term in terms(passage.text)}
    return _covering(claims, passages, least=MIN_TERMS) if len(shared) >= MIN_SHARE * len(claims) else ()


def _says_no_answer(sentence: str) -> bool:
    return bool(_no_answer().search(_CONDITION.sub("", sentence).replace("’", "'")))


@cache
def _no_answer() -> re.Pattern[str]:
    languages = tomllib.loads(Path(__file__).with_name("no_answer.toml").read_text("utf-8"))
    return re.compile("|".join(pattern for patterns in languages.values() for pattern in patterns), re.IGNORECASE)


def _latest_searches(history: Sequence[Message]) -> list[Search]:
    """Those of the last round of calls, if it did nothing but search and any of them found something."""
    searches: list[Search] = []
    for message in reversed(history):
        if message.role != "tool":
            break
        if not message.searches:
            return []
        searches[:0] = [search for search in message.searches if search.passages]
    return searches


def _is_on_subject(search: Search) -> bool:
    asked = query_terms(search.query)
    return len(asked.intersection(terms(search.passages[0].text))) > MIN_SHARE * len(asked)


def _best_found(searches: list[Search]) -> tuple[Source, ...]:
    return tuple(dict.fromkeys(search.passages[0].article for search in searches))


def _covering(claims: set[str], passages: list[Passage], least: int) -> tuple[Source, ...]:
    """The article with the most of these terms, then the one with the most of the rest, and so on.

    The search's own order stands unless a later article has clearly more, since one shared word may be chance.
    """
    articles: dict[Source, set[str]] = {}
    for passage in passages:
        articles.setdefault(passage.article, set()).update(claims.intersection(terms(passage.text)))
    chosen: list[Source] = []
    while (most := max(map(len, articles.values()))) >= (MIN_TERMS if chosen else least):
        enough = max(1, most - 1) if most >= MIN_TERMS else 0
        chosen.append(next(article for article, shared in articles.items() if len(shared) >= enough))
        used = articles[chosen[-1]]
        articles = {article: shared - used for article, shared in articles.items()}
    return tuple(chosen)
