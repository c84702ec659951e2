import asyncio

from autogen_agentchat.agents import AssistantAgent
from autogen_core.tools import BaseTool
from autogen_ext.models.openai import OpenAIChatCompletionClient
from pydantic import BaseModel
from travel import ASK, KEY, URL, fare, hotels, weather


class Trip(BaseModel):
    city: str


class Fare(BaseTool):
    async def run(self, args, cancellation_token):
        return fare(args.city)


async def main():
    able = dict.fromkeys(("vision", "function_calling", "json_output", "structured_output"), True)
    model = OpenAIChatCompletionClient(
        model="small", base_url=URL, api_key=KEY, model_info={**able, "family": "unknown"}
    )
    tools = [weather, hotels, Fare(Trip, str, "fare", "The fare to a city.")]
    print(await AssistantAgent("planner", model, tools=tools, reflect_on_tool_use=True).run(task=ASK))


asyncio.run(main())
