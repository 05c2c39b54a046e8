"""Services for running programs."""

from scriptling.runtime import kv

__all__ = ["kv"]
