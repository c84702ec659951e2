"""Real frameworks as guests on one loop, with one client each. `record` and `replay` print what they gave."""

import asyncio
import dataclasses
import json
import os
import random
import sys

import agents
import pydantic_ai
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from pydantic_ai.models.openai import OpenAIChatModel

import redrive


@dataclasses.dataclass
class Pool:
    queries: list


async def weather(city: str) -> str:
    """The weather in a city."""
    await asyncio.sleep(random.random() / 100)
    return os.urandom(4).hex()


def stock(context: pydantic_ai.RunContext[Pool], item: str) -> str:
    """How many are left."""
    context.deps.queries.append(item)
    return os.urandom(4).hex()


TYPED = pydantic_ai.Agent(OpenAIChatModel("mock"), deps_type=Pool, tools=[weather, stock])
GRAPH = create_agent(ChatOpenAI(model="mock"), [weather])
CLERK = agents.Agent(name="clerk", model="mock", tools=[agents.function_tool(weather)])


async def on_pydantic_ai(question, *, pool):
    async with TYPED.run_stream(question, deps=pool) as answer:
        async for text in answer.stream_text(delta=True):
            yield text


async def on_langgraph(question, *, pool):
    async for message, _ in GRAPH.astream({"messages": [("user", question)]}, stream_mode="messages"):
        yield [message.id, message.content]


async def on_openai_agents(question, *, pool):
    async for event in agents.Runner.run_streamed(CLERK, question, context=pool).stream_events():
        if event.type == "raw_response_event":
            yield getattr(event.data, "delta", None)


RUNS = {
    f"{agent.__name__}{n}": agent for agent in (on_pydantic_ai, on_langgraph, on_openai_agents) for n in "123"
}


async def request(id, pool):
    async with redrive.start(RUNS[id], f"Question {id}", id=id, handles={"pool": pool}) as run:
        return [item async for item in run.output()]


async def host():
    pool = Pool([])
    return await asyncio.gather(*(request(id, pool) for id in RUNS))


if __name__ == "__main__":
    sent = asyncio.run(host()) if sys.argv[1] == "record" else [redrive.replay(id).yielded for id in RUNS]
    print(json.dumps(dict(zip(RUNS, sent, strict=True))))
