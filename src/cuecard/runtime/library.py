"""The whole language. Importing a module registers its words and stages, and this is the one place that lists them."""

from cuecard.runtime import handoff, matching, triggers  # noqa: F401
from cuecard.runtime.builtins import arithmetic, conversions, dates, lists, strings  # noqa: F401
from cuecard.runtime.statements import flow, kv, memory, models, output, outside, questions, tags, widgets  # noqa: F401
from cuecard.runtime.testing import words  # noqa: F401
from cuecard.runtime.vocabulary import TEST_WORDS, WORDS

__all__ = ["TEST_WORDS", "WORDS"]
