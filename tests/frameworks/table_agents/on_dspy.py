import asyncio
import json

import dspy
from travel import ASK, KEY, URL, fare, hotels, weather

model = dspy.LM("openai/gpt-4o-mini", model_type="chat", api_base=URL, api_key=KEY)
tools = {each.__name__: dspy.Tool(each) for each in (weather, fare, hotels)}


async def use(call):
    name, args = call.function.name, json.loads(call.function.arguments)
    if name == "hotels":
        return await tools[name].acall(**args)
    return await asyncio.to_thread(tools[name], **args)


async def main():
    city = {"type": "object", "properties": {"city": {"type": "string"}}}
    offer = [{"type": "function", "function": {"name": name, "parameters": city}} for name in tools]
    (reply,) = await model.acall(ASK, tools=offer)
    return [await each for each in asyncio.as_completed(map(use, reply["tool_calls"]))]


found = str(asyncio.run(main()))
# The second answer comes from dspy's cache.
print(found, model(found), model(found), [(each["uuid"], each["timestamp"]) for each in model.history])
