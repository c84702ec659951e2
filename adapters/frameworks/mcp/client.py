"""Adapts the MCP client: a session is agent code, its connection is the world's, and a request is a call."""

import functools
from typing import Any

from redrive.adapters.frameworks.mcp import v1, v2
from redrive.adapters.frameworks.mcp.connection import in_world
from redrive.engine.run.reads import read
from redrive.scheduler.patching.patch import Patch


def adapt(package: Any, patch: Patch) -> None:
    is_v1, session = patch.is_before("2"), patch.get(package, "ClientSession")
    (v1 if is_v1 else v2).adapt(package, patch)
    patch.need(session, "_tool_output_schemas")
    patch.wrap(session, "_validate_tool_result" if is_v1 else "validate_tool_result", _as_if_listed)
    patch.wrap(patch.module("mcp.client.stdio"), "stdio_client", in_world)
    patch.wrap(patch.module("mcp.client.sse"), "sse_client", in_world)
    # Its older name, `streamablehttp_client`, calls it.
    http = functools.partial(in_world, gives_session_id=is_v1)
    patch.wrap(patch.module("mcp.client.streamable_http"), "streamable_http_client", http)


def _as_if_listed(validate: Any) -> Any:
    """A session lists the tools if no one has yet, and a tool's body that shares the session may have."""

    async def validating(session: Any, name: str, result: Any) -> None:
        schemas = session._tool_output_schemas
        if read("mcp tools listed", lambda: name in schemas, lambda made_up: name in schemas):
            schemas.setdefault(name, None)
        await validate(session, name, result)

    return validating
