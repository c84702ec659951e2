"""A tool steers its run in each way that its context allows. With `more`, in ways that cannot be logged."""

import asyncio
import sys
import threading

import agent_framework
from agent_framework import FunctionInvocationContext, openai
from travel import ASK, KEY, URL, answer, fare, hotels, weather

CATALOGUE = {"stay": agent_framework.tool(hotels), "tip": agent_framework.tool(fare, name="tip")}


def locked() -> str:
    """Does nothing."""
    return answer("locked")


def unlock(context: FunctionInvocationContext) -> str:
    """Offers more tools."""
    context.remove_tools(["locked", "fare", "weather", "hotels", "tip"])
    context.add_tools([fare, weather, CATALOGUE["stay"]])
    context.tools.append(CATALOGUE["tip"])
    context.metadata["seen"] = 1
    context.kwargs["notes"][:] = ["unlocked"]
    context.session.note = "thread-7"
    if "more" in sys.argv:
        context.remove_tools("own")
        context.add_tools(agent_framework.tool(lambda: "mine", name="own"))
        context.function.description += "!"
        context.metadata["lock"] = threading.Lock()
    return answer("unlocked")


@agent_framework.function_middleware
async def watch(context, call_next):
    await call_next()
    if context.function.name == "unlock":
        seen = {"seen": context.metadata["seen"]}
        print("after unlock", seen, context.kwargs["notes"], context.session.note)
        print("offered", [each.name for each in context.tools])


async def main():
    model = openai.OpenAIChatCompletionClient(model="small", base_url=URL, api_key=KEY)
    agent = agent_framework.Agent(model, tools=[unlock, locked], middleware=[watch])
    session = agent.create_session()
    print((await agent.run(ASK, session=session, function_invocation_kwargs={"notes": []})).text)


asyncio.run(main())
