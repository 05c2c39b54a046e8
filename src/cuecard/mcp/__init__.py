"""Tools and skills from MCP servers."""
