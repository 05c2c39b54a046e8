"""The agent with an interactive session."""

from cuecard.terminal.agent_chat import InteractiveAgent as Agent

__all__ = ["Agent"]
