"""For the command line, where redrive is in place before the frameworks are imported."""

import asyncio

from langchain.agents import create_agent
from langchain.tools import ToolRuntime, tool

import examples
import redrive

visited = []


@tool
@redrive.tool(effect="read")
def forecast(city: str, runtime: ToolRuntime) -> str:
    """Tomorrow's weather."""
    runtime.stream_writer(examples.slowly("looking"))
    return examples.slowly(city)


@tool
def remember(city: str) -> str:
    """Keeps a city in the agent's own memory."""
    visited.append(city)
    return "kept"


agent = create_agent(examples.model(), [forecast, remember])
print(list(agent.stream(examples.ASK, stream_mode="custom")), visited)
print(examples.interrupt_in_tool())
print(asyncio.run(examples.sqlite_async()))
print(asyncio.run(examples.streaming_async()))
