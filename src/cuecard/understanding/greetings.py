"""Telling a mere greeting from a message that wants something."""

from cuecard.understanding.reply import parse


def is_greeting(text: str, locale: str) -> bool:
    reply = parse(text, locale)
    words = [term for term in reply.words.interruptions.group(reply.tokens) if term.is_word]
    return all("greeting" in word.roles or word.key in reply.words.small_words for word in words)
