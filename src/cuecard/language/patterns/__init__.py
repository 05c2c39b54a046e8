"""BML, the pattern language of triggers, intents and `expecting:`."""

from cuecard.language.patterns.entities import Found
from cuecard.language.patterns.parser import compile_pattern
from cuecard.language.patterns.search import Match, search
from cuecard.language.patterns.states import Pattern
from cuecard.language.patterns.tokens import Sentence, tokenise

__all__ = ["Found", "Match", "Pattern", "Sentence", "compile_pattern", "search", "tokenise"]
