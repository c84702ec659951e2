import asyncio

import agent_framework
import travel
from agent_framework import FunctionInvocationContext, openai
from travel import ASK, KEY, URL, answer, hotels, weather


def fare(city: str, context: FunctionInvocationContext) -> str:
    """The fare to a city."""
    context.session.state["fare"] = answer(city)
    return "noted"


async def main():
    model = openai.OpenAIChatCompletionClient(model="small", base_url=URL, api_key=KEY)
    agent = agent_framework.Agent(model, tools=[weather, fare, hotels])
    session = agent.create_session()
    print((await agent.run(ASK, session=session)).to_json(), session.state["fare"])
    print("conversation", session.session_id)


async def main_of_a_preview():
    model = openai.OpenAIChatClient(model_id="small", base_url=URL, api_key=KEY)
    print((await agent_framework.ChatAgent(model, tools=[weather, travel.fare, hotels]).run(ASK)).to_json())


asyncio.run(main() if hasattr(agent_framework, "Agent") else main_of_a_preview())
