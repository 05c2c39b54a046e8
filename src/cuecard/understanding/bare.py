"""Messages that do one thing and say nothing else."""

from typing import Literal

from cuecard.understanding.reply import parse


def is_only(role: Literal["greeting", "cancellation"], text: str, locale: str) -> bool:
    """Whether the text has no words but small ones and those of this role, as "Hello again" or "Just cancel it"."""
    reply = parse(text, locale)
    wanted = {role, "filler", "apology"}
    if role == "cancellation":
        wanted |= {"strong_cancellation", "command", "regret"}
    words = [term for term in reply.words.interruptions.group(reply.tokens) if term.is_word]
    return all(word.key in reply.words.small_words or not wanted.isdisjoint(word.roles) for word in words)
