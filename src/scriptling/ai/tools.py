"""The tool registry under its other name."""

from cuecard.agent.registry import ToolRegistry as Registry

__all__ = ["Registry"]
