import asyncio
import sys

from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.workflow import Context
from llama_index.llms.openai_like import OpenAILike
from travel import ASK, KEY, URL, answer, fare, hotels, weather


async def book(ctx: Context, city: str) -> str:
    """Books a trip."""
    await ctx.store.set("booking", answer(f"booked in {city}"))
    return "noted"


async def main():
    model = OpenAILike(
        model="small", api_base=URL, api_key=KEY, is_chat_model=True, is_function_calling_model=True
    )
    agent = FunctionAgent(tools=[weather, fare, book if "store" in sys.argv else hotels], llm=model)
    context = Context(agent)
    reply = await agent.run(ASK, ctx=context)
    print(reply, reply.tool_calls, await context.store.get("booking", None))


asyncio.run(main())
