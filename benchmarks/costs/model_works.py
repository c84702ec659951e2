"""Agents that call a model: through the SDK, through a framework, and in a long chat."""

import zlib
from typing import Any

import httpx
from recorders import Bare
from server import CHUNKS, text
from works import CLIENT, Agent, Job

_SDK = {"base_url": f"{CLIENT['base_url']}/v1", "api_key": "sk-not-a-key-0123456789abcdef"}
_ASK = {"model": "m", "messages": [{"role": "user", "content": "Where is order 17? " * 20}]}


def _clients() -> tuple[Any, Any]:
    import openai

    return (
        lambda: openai.OpenAI(**_SDK, http_client=openai.DefaultHttpxClient(verify=False)),
        lambda: openai.AsyncOpenAI(**_SDK, http_client=openai.DefaultAsyncHttpxClient(verify=False)),
    )


def plain(job: Job, recorder: Bare) -> tuple[Agent, Agent]:
    blocking, waiting = _clients()

    def agent() -> list[str]:
        with blocking() as client:
            return [client.chat.completions.create(**_ASK).id for _ in range(job.size)]

    async def on_a_loop() -> list[str]:
        async with waiting() as client:
            return [(await client.chat.completions.create(**_ASK)).id for _ in range(job.size)]

    return agent, on_a_loop


def streamed(job: Job, recorder: Bare) -> tuple[Agent, Agent]:
    blocking, waiting = _clients()

    def digest(words: list[str]) -> int:
        assert len(words) == CHUNKS * job.size
        return zlib.crc32("".join(words).encode())

    def agent() -> int:
        with blocking() as client:
            streams = (client.chat.completions.create(**_ASK, stream=True) for _ in range(job.size))
            return digest([chunk.choices[0].delta.content for stream in streams for chunk in stream])

    async def on_a_loop() -> int:
        words = []
        async with waiting() as client:
            for _ in range(job.size):
                stream = await client.chat.completions.create(**_ASK, stream=True)
                words += [chunk.choices[0].delta.content async for chunk in stream]
        return digest(words)

    return agent, on_a_loop


def weather(city: str) -> str:
    """The weather in a city."""
    return f"Rain in {city}"


def pydantic_ai(job: Job, recorder: Bare) -> tuple[None, Agent]:
    """Each turn is two model calls, and two tools in parallel between them."""
    from pydantic_ai import Agent, Tool
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    async def forecast(city: str) -> str:
        return weather(city)

    async def on_a_loop() -> list[int]:
        async with _clients()[1]() as client:
            model = OpenAIChatModel("m", provider=OpenAIProvider(openai_client=client))
            agent = Agent(model, name="forecaster", tools=[Tool(forecast, name="weather")])
            return [len((await agent.run("Oslo?")).all_messages()) for _ in range(job.size)]

    return None, on_a_loop


def langgraph(job: Job, recorder: Bare) -> tuple[Agent, Agent]:
    """The same turns."""
    import openai
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    question = {"messages": [{"role": "user", "content": "Oslo?"}]}
    client = openai.DefaultAsyncHttpxClient(verify=False)
    graph = create_agent(ChatOpenAI(model="m", http_async_client=client, **_SDK), [weather])

    def agent() -> list[int]:
        return [len(graph.invoke(question)["messages"]) for _ in range(job.size)]

    async def on_a_loop() -> list[int]:
        async with client:
            return [len((await graph.ainvoke(question))["messages"]) for _ in range(job.size)]

    return agent, on_a_loop


def chat(job: Job, recorder: Bare) -> tuple[Agent, Agent]:
    """Each turn resends the history under a new first line. Gives the bytes of unique text."""
    said = [text(55) for _ in range(job.size)]

    def request(history: list[dict[str, str]], turn: int) -> dict[str, Any]:
        history.append({"role": "user", "content": said[turn]})
        return {"model": "m", "messages": [{"role": "system", "content": f"It is turn {turn}."}, *history]}

    def agent() -> int:
        def complete(body: dict[str, Any]) -> Any:
            return client.post("/v1/chat/completions", json=body).json()

        history: list[dict[str, str]] = []
        ask = complete if recorder.sees_http else recorder.tool(complete)
        with httpx.Client(**CLIENT) as client:
            for turn in range(job.size):
                history.append(ask(request(history, turn))["choices"][0]["message"])
        return sum(len(message["content"]) for message in history)

    async def on_a_loop() -> int:
        history: list[dict[str, str]] = []
        async with httpx.AsyncClient(**CLIENT) as client:
            for turn in range(job.size):
                reply = await client.post("/v1/chat/completions", json=request(history, turn))
                history.append(reply.json()["choices"][0]["message"])
        return sum(len(message["content"]) for message in history)

    return agent, on_a_loop
