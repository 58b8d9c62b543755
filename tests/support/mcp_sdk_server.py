"""A server on the official SDK, which speaks the newest revision."""

from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("notes", log_level="ERROR")


@server.tool()
def greet(name: str) -> str:
    """Greet somebody."""
    return f"Hello, {name}"


@server.tool()
async def grow(ctx: Context) -> str:
    """Add a tool."""
    server.add_tool(lambda: "sprouted", name="sprout")
    await ctx.notify_tools_changed()
    return "grown"


@server.resource("note://first")
def first() -> str:
    return "the first note"


@server.resource("scan://{name}", mime_type="image/png")
def scan(name: str) -> bytes:
    return name.encode()


@server.prompt()
def review(topic: str) -> str:
    return f"Review {topic}."


if __name__ == "__main__":
    server.run()
