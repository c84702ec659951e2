"""An MCP server: on standard input, or with `http` on a loopback port that it prints."""

import socket
import sys

import uvicorn
from pydantic import BaseModel
from workbench import awork, work

try:
    from mcp.server.mcpserver import Context, MCPServer

    report_progress = Context.report_progress
except ImportError:
    from mcp.server.fastmcp import Context
    from mcp.server.fastmcp import FastMCP as MCPServer

    async def report_progress(ctx, *progress):
        """mcp 1's own may use another HTTP stream than the answer does, and so arrive after it."""
        if (token := getattr(ctx.request_context.meta, "progressToken", None)) is not None:
            await ctx.session.send_progress_notification(token, *progress, ctx.request_id)


server = MCPServer("shop", log_level="CRITICAL")


class Consent(BaseModel):
    agreed: bool


@server.tool()
async def stock(item: str) -> str:
    return await awork("stock")


@server.tool()
async def pack(boxes: int, ctx: Context) -> str:
    for done in range(3):
        await report_progress(ctx, done, 3, await awork("pack"))
    return f"{boxes} packed"


@server.tool()
async def broken() -> str:
    raise LookupError(await awork("broken"))


@server.tool()
async def cancel_order(ctx: Context) -> str:
    answer = await ctx.elicit(f"Really {await awork('cancel_order')}?", Consent)
    return answer.action


@server.resource("shop://hours")
def hours() -> str:
    return work("hours")


if __name__ == "__main__":
    work("server")
    if sys.argv[1:] == ["http"]:
        listening = socket.create_server(("127.0.0.1", 0))
        print(listening.getsockname()[1], flush=True)
        app = server.streamable_http_app()
        app.router.routes += server.sse_app().routes
        uvicorn.Server(uvicorn.Config(app, log_level="critical")).run([listening])
    else:
        server.run()
