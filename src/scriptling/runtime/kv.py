"""Key-value stores."""

from cuecard.memory.kv import default, open

__all__ = ["default", "open"]
