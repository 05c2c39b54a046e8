"""Tools and skills from MCP servers. The SDK, which is slow to import, loads when a server is first contacted."""

from cuecard.errors import McpError, McpTimeoutError
from cuecard.mcp.client import Client

__all__ = ["Client", "McpError", "McpTimeoutError"]
