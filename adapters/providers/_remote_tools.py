"""Requests that let the provider act on the world, and so must never be sent twice."""

from redrive.adapters.providers._json import Object, decode, obj, objects, parse

# A request with none of these needs no parsing.
_HINTS = (b'"mcp', b'"connector', b'"network_policy"')
_REMOTE_TYPES = ("mcp", "mcp_toolset", "connector")


def runs_remote_tools(body: bytes) -> bool:
    """Whether a model call hands the provider an MCP server, a connector or a container with a network."""
    if not any(hint in body for hint in _HINTS):
        return False
    request = parse(decode(body))
    if not isinstance(request, dict):
        return True  # It names one and cannot be read: a write is the safe guess.
    # In the Responses API an input item can bring in more tools, or approve a call that is waiting.
    entries = objects(request.get("input"))
    return (
        _names_servers(request)
        or any(entry.get("type") == "mcp_approval_response" and entry.get("approve") for entry in entries)
        or any(_is_remote(tool) for holder in (request, *entries) for tool in objects(holder.get("tools")))
    )


def _names_servers(holder: Object) -> bool:
    return bool(holder.get("mcp_servers") or holder.get("mcpServers"))


def _is_remote(tool: Object) -> bool:
    container = obj(tool.get("container") or tool.get("environment"))
    online = obj(container.get("network_policy")).get("type", "disabled") != "disabled"
    return tool.get("type") in _REMOTE_TYPES or _names_servers(tool) or online
