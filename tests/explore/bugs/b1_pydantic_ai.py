"""Two parallel tools read a total, await, and write it back. [record --open add_*]"""

import asyncio

from lag import FIXED, lag
from pydantic_ai import Agent, RunContext

import redrive

agent = Agent("openai-chat:mock", deps_type=dict)


@redrive.tool(effect="read")
async def look_up(what, milliseconds):
    await asyncio.sleep(lag(milliseconds))
    return 10


async def add(basket, item, milliseconds):
    await look_up(f"stock of {item}", milliseconds)
    total = basket["total"]
    price = await look_up(f"price of {item}", 2)
    basket["total"] = (basket["total"] if FIXED else total) + price
    return f"added {item}"


@agent.tool
async def add_tea(context: RunContext[dict]) -> str:
    return await add(context.deps, "tea", 5)


@agent.tool
async def add_milk(context: RunContext[dict]) -> str:
    return await add(context.deps, "milk", 25)


basket = {"total": 0}
asyncio.run(agent.run("Tea and milk, please.", deps=basket))
assert basket["total"] == 20, basket
