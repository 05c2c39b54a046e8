"""Long-term memory for agents."""

from cuecard.memory import new

__all__ = ["new"]
