"""An MCP server: on standard input, or with `http` on a loopback port that it prints."""

import socket
import sys

import uvicorn
from mcp.server.mcpserver import Context, MCPServer
from pydantic import BaseModel
from workbench import awork, work

server = MCPServer("shop", log_level="CRITICAL")


class Consent(BaseModel):
    agreed: bool


@server.tool()
async def stock(item: str) -> str:
    return await awork("stock")


@server.tool()
async def pack(boxes: int, ctx: Context) -> str:
    for done in range(3):
        await ctx.report_progress(done, 3, await awork("pack"))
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
        uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="critical")).run([listening])
    else:
        server.run()
