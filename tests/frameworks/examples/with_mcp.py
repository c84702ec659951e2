"""MCP clients: the SDK's own, and those of pydantic-ai and openai-agents."""

import asyncio
import contextlib
import datetime
import os
import sys

import anyio
import mcp
from mcp import ClientSession, StdioServerParameters, stdio_client, types
from mcp.client import sse, streamable_http
from workbench import MODEL

import redrive

SHOP = {"command": sys.executable, "args": ["shop_server.py"]}
ORDER = 17


@contextlib.asynccontextmanager
async def initialized(transport):
    async with transport as (read, write, *_), ClientSession(read, write) as session:
        await session.initialize()
        yield session


def client_of_v1(server):
    return initialized(streamable_http.streamable_http_client(server) if isinstance(server, str) else server)


def over_sse():
    return sse.sse_client(os.environ["SHOP_URL"].replace("/mcp", "/sse"))


IS_V1 = not hasattr(mcp, "Client")
if IS_V1:
    Client, MCPError, INSTANT = client_of_v1, mcp.McpError, datetime.timedelta(microseconds=1)
else:
    Client, MCPError, INSTANT = mcp.Client, mcp.MCPError, 1e-6


async def on_progress(done, total, message):
    print("progress", done, total, message)


async def on_message(message):
    print("heard", type(getattr(message, "root", message)).__name__)


async def on_question(context, params):
    print("asked", params.message)
    return types.ElicitResult(action="accept", content={"agreed": True})


async def shop_with(client):
    async def call(name, **arguments):
        result = await client.call_tool(name, arguments, progress_callback=on_progress)
        print(name, result.model_dump_json())

    async with anyio.create_task_group() as group:
        for item in ("kettle", "kettle", "mug"):
            group.start_soon(lambda item=item: call("stock", item=item))
        group.start_soon(lambda: call("pack", boxes=ORDER))
        group.start_soon(call, "broken")
    print((await client.read_resource("shop://hours")).contents[0].text)


async def with_session(transport):
    callbacks = {"elicitation_callback": on_question, "message_handler": on_message}
    async with transport as (read, write, *getters), ClientSession(read, write, **callbacks) as session:
        await session.initialize()
        for get_session_id in getters:
            print("session", get_session_id().upper())
        await shop_with(session)
        return (await session.call_tool("cancel_order")).content[0].text


async def session_over_stdio():
    return await with_session(stdio_client(StdioServerParameters(**SHOP)))


async def session_over_http():
    return await with_session(streamable_http.streamable_http_client(os.environ["SHOP_URL"]))


async def session_over_http_by_its_older_name():
    return await with_session(streamable_http.streamablehttp_client(os.environ["SHOP_URL"]))


async def session_over_sse():
    return await with_session(over_sse())


def client_on_trio():
    async def main():
        # On trio, mcp 1's streamable HTTP mixes up parallel requests and hangs, recorded or not.
        async with initialized(over_sse()) if IS_V1 else Client(os.environ["SHOP_URL"]) as client:
            await shop_with(client)

    anyio.run(main, backend="trio")


async def shared_with_a_tool():
    @redrive.tool
    async def restock(client):
        return (await client.call_tool("stock", {"item": "kettle"})).content[0].text

    async with Client(os.environ["SHOP_URL"]) as client:
        print(await restock(client))
        await shop_with(client)


async def left_open():
    async def keep():
        async with Client(os.environ["SHOP_URL"]) as client:
            clients.put_nowait(client)
            await asyncio.Event().wait()

    @redrive.tool
    async def connect():
        kept["task"] = asyncio.create_task(keep())
        kept["client"] = await clients.get()

    clients, kept = asyncio.Queue(), {}
    await connect()
    await kept["client"].call_tool("stock", {"item": "mug"})
    kept["task"].cancel()


async def failures():
    seen = []
    try:
        async with stdio_client(StdioServerParameters(command="./no-such-server")):
            seen.append("started")
    except FileNotFoundError:
        seen.append("missing")
    leaving = StdioServerParameters(command=sys.executable, args=["-S", "-c", "input()"])
    try:
        async with Client(stdio_client(leaving)):
            seen.append("greeted")
    except* MCPError:
        seen.append("gone")
    async with Client(os.environ["SHOP_URL"]) as client:
        try:
            await client.call_tool("pack", {"boxes": 1}, read_timeout_seconds=INSTANT)
        except MCPError as error:
            print(error.error.code, error)
            seen.append("timed out")
        with anyio.move_on_after(0.001):
            await client.call_tool("pack", {"boxes": 1})
        print((await client.call_tool("stock", {"item": "mug"})).content[0].text)
    return seen


async def pydantic_ai_with(server):
    from pydantic_ai import Agent

    tools = server.filtered(lambda ctx, tool: tool.name != "cancel_order")
    agent = Agent(f"openai-chat:{MODEL}", toolsets=[tools], model_settings={"max_tokens": 40}, retries=5)
    print((await agent.run("Use the tool to look up the stock of kettles")).all_messages_json().decode())


async def pydantic_ai_over_http():
    from pydantic_ai import mcp

    kind = mcp.MCPToolset if hasattr(mcp, "MCPToolset") else mcp.MCPServerStreamableHTTP
    await pydantic_ai_with(kind(os.environ["SHOP_URL"]))


async def pydantic_ai_over_stdio():
    from pydantic_ai import mcp

    if hasattr(mcp, "MCPToolset"):
        from fastmcp.client.transports import StdioTransport

        await pydantic_ai_with(mcp.MCPToolset(StdioTransport(**SHOP)))
    else:
        await pydantic_ai_with(mcp.MCPServerStdio(**SHOP, timeout=120))


async def openai_agents_with(kind, params):
    import agents.mcp
    from openai import AsyncOpenAI

    allowed = agents.mcp.create_static_tool_filter(blocked_tool_names=["cancel_order"])
    model = agents.OpenAIResponsesModel(MODEL, AsyncOpenAI())
    connect = getattr(agents.mcp, kind)
    async with connect(params, tool_filter=allowed, client_session_timeout_seconds=120) as server:
        result = await agents.Runner.run(
            agents.Agent("Shop", model=model, mcp_servers=[server]), "Any kettles?"
        )
    print(result.to_input_list())


async def openai_agents_over_http():
    await openai_agents_with("MCPServerStreamableHttp", {"url": os.environ["SHOP_URL"]})


async def openai_agents_over_stdio():
    await openai_agents_with("MCPServerStdio", SHOP)


EXAMPLES = [
    session_over_stdio,
    session_over_http,
    *([session_over_http_by_its_older_name] if IS_V1 else []),
    session_over_sse,
    client_on_trio,
    shared_with_a_tool,
    failures,
    left_open,
    pydantic_ai_over_http,
    pydantic_ai_over_stdio,
    openai_agents_over_http,
    openai_agents_over_stdio,
]

if __name__ == "__main__":
    asyncio.run(globals()[sys.argv[1]]())
