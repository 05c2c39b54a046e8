"""A small shop as an MCP server made with the SDK: tools, skills, resources and a prompt.

Use `Client(sys.executable, args=[mcp_shop.__file__], namespace="shop")`, or `with mcp_shop.over_http() as url`.
"""

import socket
import threading
from contextlib import contextmanager

from mcp.extensions.skills.server import SkillDefinition, Skills
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

STOCK = {"blue mug": 12, "red mug": 0, "teapot": 3}


def shop():
    copy = SkillDefinition(
        name="product-copy",
        description="How to describe a product",
        instructions="Write two sentences, in the voice of [the tone guide](refs/tone.md).",
        files={"refs/tone.md": "Warm and plain.", "refs/prices.json": '{"mug": 1.10}'},
    )
    server, left = MCPServer("shop", extensions=[Skills(copy)], log_level=None), dict(STOCK)

    @server.tool(structured_output=False)
    def search(query: str) -> str:
        """Find products by name."""
        return "\n".join(name for name in left if query.lower() in name) or "Nothing found."

    @server.tool()
    def stock(product: str) -> dict[str, int]:
        """How many of a product are left."""
        if product not in left:
            raise ToolError(f"we do not sell {product}")
        return {"left": left[product]}

    @server.tool(structured_output=False)
    def reserve(product: str, count: int = 1) -> str:
        """Set a product aside for the customer."""
        left[product] -= count
        return f"Reserved {count}."

    @server.resource("shop://hours", mime_type="application/json")
    def hours() -> str:
        """Opening hours."""
        return '{"opens": 9}'

    @server.resource("shop://products/{name}")
    def product(name: str) -> str:
        return f"All about {name}"

    @server.prompt()
    def pitch(product: str, words: str = "20") -> str:
        """Ask for a sales pitch."""
        return f"Sell {product} in {words} words."

    return server


@contextmanager
def over_http(app=None, port=0):
    """Serve an ASGI app, by default a new shop, on 127.0.0.1. Gives the URL."""
    import uvicorn

    app = app or shop().streamable_http_app()
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none", timeout_graceful_shutdown=1))
    with socket.create_server(("127.0.0.1", port)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        thread.start()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join()


if __name__ == "__main__":
    shop().run()
