"""The agent with an interactive session."""

from cuecard.terminal.interact import InteractiveAgent as Agent

__all__ = ["Agent"]
