"""What the runtime itself says to a customer, in the conversation's language."""

from collections.abc import Sequence
from typing import Literal

from cuecard.understanding.lexicon import lexicon
from cuecard.understanding.yes_no import yes_no_pair

MAX_LISTED_CHOICES = 6

Notice = Literal["refused", "too_long", "no_answer", "cut_off", "too_many_requests", "too_many_tokens"]
"""Why a model's answer did not come, or is not whole."""


def phrase(
    name: Literal["yes", "no", "did_you_mean", "unanswered", "set_aside"] | Notice, locale: str, value: str = ""
) -> str:
    """In English for a language with no file."""
    texts = lexicon(locale).file.texts or lexicon("en").file.texts
    return texts[name].format(value=value)


def hint(kind: str, locale: str) -> str | None:
    """What to say after an unclear reply where an entity of this kind, or something `other`, was wanted."""
    return lexicon(locale).file.hints.get(kind)


def choice_hint(choices: Sequence[str], locale: str) -> str | None:
    if len(choices) == 2 and yes_no_pair(choices, locale):
        return hint("yes_no", locale)
    wording = hint("choice" if len(choices) <= MAX_LISTED_CHOICES else "long_choice", locale)
    return wording and wording.format(choices=", ".join(choices))
