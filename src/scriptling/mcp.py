"""The MCP client."""

from cuecard.mcp import Client

__all__ = ["Client"]
