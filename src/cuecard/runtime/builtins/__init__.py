"""The built-in functions. Importing a module registers its words."""

from cuecard.runtime import matching
from cuecard.runtime.builtins import arithmetic, conversions, dates, lists, strings
from cuecard.runtime.builtins.dates import duration, moment

__all__ = ["arithmetic", "conversions", "dates", "duration", "lists", "matching", "moment", "strings"]
