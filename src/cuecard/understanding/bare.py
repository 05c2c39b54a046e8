"""Messages that do one thing and say nothing else."""

from typing import Literal

from cuecard.understanding.reply import parse
from cuecard.understanding.yes_no import read_yes_no


def is_only(role: Literal["greeting", "cancellation"], text: str, locale: str) -> bool:
    """Whether the text has no words but small ones and those of this role, as "Hello again" or "Just cancel it"."""
    reply = parse(text, locale)
    wanted = {role, "filler", "apology"}
    if role == "cancellation":
        wanted |= {"strong_cancellation", "command", "regret"}
    words = [term for term in reply.words.interruptions.group(reply.tokens) if term.is_word]
    return all(word.key in reply.words.small_words or not wanted.isdisjoint(word.roles) for word in words)


def is_pleasantry(text: str, locale: str) -> bool:
    """Whether the text asks for nothing, as "Hello", "Yes" and "Okay, thanks" do."""
    reply = parse(text, locale)
    words = [term for term in reply.words.yes_no.group(reply.tokens) if term.is_word]
    is_known = all(word.roles or word.key in reply.words.small_words for word in words)
    is_polite = is_known and any("thanks" in word.roles for word in words)
    return is_polite or is_only("greeting", text, locale) or (is_known and read_yes_no(text, locale) is not None)
