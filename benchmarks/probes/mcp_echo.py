"""The server that both MCP clients call."""

from mcp.server.mcpserver import MCPServer
from mcp_types import ToolAnnotations

server = MCPServer("echo", log_level="ERROR")


@server.tool(annotations=ToolAnnotations(read_only_hint=True), structured_output=False)
async def read(text: str) -> str:
    return text


@server.tool(structured_output=False)
async def once(text: str) -> str:
    return text


if __name__ == "__main__":
    server.run()
