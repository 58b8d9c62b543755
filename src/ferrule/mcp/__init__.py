"""The MCP client. Names are imported on first use, since the sandbox loads the value classes alone."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ferrule.mcp.factory import MCPManager
    from ferrule.mcp.results import MCPResource, MCPResult
    from ferrule.mcp.servers import OAuthConfig
    from ferrule.mcp.tool import MCPTool

__all__ = ["MCPManager", "MCPResource", "MCPResult", "MCPTool", "OAuthConfig"]

_MODULE_OF = {
    "MCPManager": "factory",
    "MCPResource": "results",
    "MCPResult": "results",
    "MCPTool": "tool",
    "OAuthConfig": "servers",
}


def __getattr__(name: str) -> object:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
