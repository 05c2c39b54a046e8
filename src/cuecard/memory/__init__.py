"""Long-term memory for agents, and the key-value stores that hold it."""

from cuecard.memory.store import Memory, new

__all__ = ["Memory", "new"]
