"""The tools that an agent gets from MCP servers, from a memory and from other agents."""
