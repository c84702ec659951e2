"""An agent for each library, named as it is installed. Each gives the same result every time."""

import asyncio
import itertools
import os
import sys
import time

import redrive

# A counter, since a replay that ran a body would not make its writes to a file.
bodies = itertools.count()


def weather(city: str) -> str:
    """The weather in a city."""
    next(bodies)
    return "rain"


marked = redrive.tool(weather)


@redrive.tool
async def never(sleep):
    await sleep(60)


def python():
    import concurrent.futures
    import multiprocessing.pool

    async def main():
        late = asyncio.ensure_future(never(asyncio.sleep))
        done = await asyncio.gather(*(asyncio.to_thread(marked, city) for city in "ab"))
        late.cancel()
        return done

    with multiprocessing.pool.ThreadPool(2) as threads, concurrent.futures.ProcessPoolExecutor(1) as pool:
        return asyncio.run(main()), threads.map(marked, "cd"), pool.submit(abs, -1).result()


def trio():
    import trio

    async def main():
        with trio.move_on_after(0.01) as scope:
            await never(trio.sleep)
        return scope.cancelled_caught, await trio.to_thread.run_sync(marked, "a")

    return marked("before the loop"), trio.run(main)


def anyio():
    import anyio

    @redrive.tool
    async def in_a_worker():
        return await anyio.to_thread.run_sync(weather, "b")

    async def main():
        async with anyio.create_task_group() as group:
            group.start_soon(never, anyio.sleep)
            with anyio.move_on_after(0.01) as scope:
                await never(anyio.sleep)
            group.cancel_scope.cancel()
        await anyio.to_thread.run_sync(time.sleep, 0)
        return scope.cancelled_caught, await in_a_worker(), await anyio.to_thread.run_sync(marked, "a")

    return anyio.run(main)


def models():
    return f"{os.environ['MOCK_URL']}/v1/embeddings", {"model": "m", "input": "a"}


def httpx(name="httpx"):
    url, body = models()
    return marked("a"), __import__(name).post(url, json=body).json()["object"]


def httpx2():
    return httpx("httpx2")


def urllib3():
    return httpx("requests")


def aiohttp():
    import aiohttp

    async def main(url, body):
        async with aiohttp.ClientSession() as session, session.post(url, json=body) as response:
            return (await response.json())["object"]

    return marked("a"), asyncio.run(main(*models()))


def pydantic_ai_slim():
    from pydantic_ai import Agent
    from pydantic_ai.models.test import TestModel

    return asyncio.run(Agent(TestModel(), tools=[weather]).run("go")).output


def openai_agents():
    import agents

    agent = agents.Agent(name="a", model="m", tools=[agents.function_tool(weather)])
    result = asyncio.run(agents.Runner.run(agent, "go"))
    return {item.output for item in result.new_items if item.type == "tool_call_output_item"}


def langgraph():
    from langchain_core.messages import AIMessage
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode

    graph = StateGraph(MessagesState).add_node("tools", ToolNode([weather])).add_edge(START, "tools")
    asked = AIMessage("", tool_calls=[{"name": "weather", "args": {"city": "a"}, "id": "1"}])
    state = graph.compile(InMemorySaver()).invoke({"messages": [asked]}, {"configurable": {"thread_id": "1"}})
    return state["messages"][-1].content


langchain_core = langgraph_checkpoint = langgraph_prebuilt = langsmith = langgraph

# Small, since a real one would take a second to start for each name.
SERVER = """
import json, sys
for asked in map(json.loads, sys.stdin):
    result = {
        "protocolVersion": (asked.get("params") or {}).get("protocolVersion"),
        "capabilities": {}, "serverInfo": {"name": "s", "version": "1"},
        "tools": [{"name": "weather", "inputSchema": {"type": "object"}}],
        "content": [{"type": "text", "text": "rain"}],
    }
    if "id" in asked:
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], "result": result}), flush=True)
"""


def mcp():
    import mcp.client.stdio

    async def main():
        server = mcp.StdioServerParameters(command=sys.executable, args=["-I", "-c", SERVER])
        async with mcp.client.stdio.stdio_client(server) as streams, mcp.ClientSession(*streams) as session:
            await session.initialize()
            return (await session.call_tool("weather", {})).content[0].text

    return marked("a"), asyncio.run(main())


def any_other():
    return marked("a")
