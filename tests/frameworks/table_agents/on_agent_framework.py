import asyncio

from agent_framework import Agent, FunctionInvocationContext
from agent_framework.openai import OpenAIChatCompletionClient
from travel import ASK, KEY, URL, answer, hotels, weather


def fare(city: str, context: FunctionInvocationContext) -> str:
    """The fare to a city."""
    context.session.state["fare"] = answer(city)
    return "noted"


async def main():
    agent = Agent(
        OpenAIChatCompletionClient(model="small", base_url=URL, api_key=KEY), tools=[weather, fare, hotels]
    )
    session = agent.create_session()
    print((await agent.run(ASK, session=session)).to_json(), session.session_id, session.state["fare"])


asyncio.run(main())
