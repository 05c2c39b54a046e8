"""Tools and skills from MCP servers. The SDK, which is slow to import, loads when a server is first contacted."""

from cuecard.mcp.client import Client
from cuecard.mcp.connection import McpError, McpTimeoutError

__all__ = ["Client", "McpError", "McpTimeoutError"]
