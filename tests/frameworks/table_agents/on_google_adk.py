import asyncio

from google.adk.agents import Agent
from google.adk.models.lite_llm import LiteLlm
from google.adk.runners import InMemoryRunner
from google.adk.tools import ToolContext
from google.genai import types
from travel import ASK, KEY, URL, answer, hotels, weather


def fare(city: str, tool_context: ToolContext) -> str:
    """The fare to a city."""
    tool_context.state["fare"] = answer(city)
    tool_context.state["seen"].append(city)
    return "noted"


async def main():
    model = LiteLlm("openai/small", api_base=URL, api_key=KEY)
    runner = InMemoryRunner(
        Agent(name="planner", model=model, tools=[weather, fare, hotels]), app_name="trips"
    )
    who = {"app_name": "trips", "user_id": "ada"}
    session = await runner.session_service.create_session(**who, state={"seen": []})
    message = types.Content(role="user", parts=[types.Part(text=ASK)])
    async for event in runner.run_async(user_id="ada", session_id=session.id, new_message=message):
        print(event.model_dump_json(exclude_none=True))
    state = (await runner.session_service.get_session(**who, session_id=session.id)).state
    print(state["fare"], state["seen"])
    print("conversation", session.id)


asyncio.run(main())
