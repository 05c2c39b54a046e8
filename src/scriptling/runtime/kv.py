"""Key-value stores."""

from cuecard.memory.kv import default, open, open_async

__all__ = ["default", "open", "open_async"]
