"""An MCP server on stdio, with one tool that returns what it is given."""

from mcp.server.mcpserver import MCPServer

server = MCPServer("echo", log_level=None)


@server.tool(structured_output=False)
def echo(text: str) -> str:
    return text


server.run()
