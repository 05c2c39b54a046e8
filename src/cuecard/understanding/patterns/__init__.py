"""BML, the pattern language of triggers, intents and `expecting:`."""

from cuecard.understanding.entities import Found
from cuecard.understanding.patterns.parser import compile_pattern, reads_as_pattern
from cuecard.understanding.patterns.search import Match, search
from cuecard.understanding.patterns.states import Pattern
from cuecard.understanding.tokens import Sentence, tokenise

__all__ = ["Found", "Match", "Pattern", "Sentence", "compile_pattern", "reads_as_pattern", "search", "tokenise"]
