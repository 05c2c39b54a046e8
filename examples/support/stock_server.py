"""The shop's stock, as an MCP server."""

from mcp.server.mcpserver import MCPServer

STOCK = {"tent": 0, "stove": 12, "lantern": 4}

server = MCPServer("stock", log_level=None)


@server.tool()
def level(product: str) -> str:
    """How many of a product are in stock."""
    left = STOCK.get(product.lower())
    return f"We sell only: {', '.join(STOCK)}" if left is None else f"{left} in stock"


if __name__ == "__main__":
    server.run("streamable-http", host="127.0.0.1", port=8002)
