"""The agent."""

from cuecard.agent.agent import Agent

__all__ = ["Agent"]
