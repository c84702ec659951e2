"""litellm dispatches no tools, so the agent marks its own."""

import asyncio
import json

import litellm
import travel

import redrive

TOOLS = {name: redrive.tool(getattr(travel, name)) for name in ("weather", "fare")}
CITY = {"type": "object", "properties": {"city": {"type": "string"}}}
OFFER = [{"type": "function", "function": {"name": name, "parameters": CITY}} for name in TOOLS]
MODEL = {"model": "openai/small", "api_base": travel.URL, "api_key": travel.KEY}
messages = [{"role": "user", "content": travel.ASK}]


async def use(call):
    found = await asyncio.to_thread(TOOLS[call.function.name], **json.loads(call.function.arguments))
    messages.append({"role": "tool", "tool_call_id": call.id, "content": found})


async def main():
    reply = await litellm.acompletion(messages=messages, tools=OFFER, **MODEL)
    messages.append(reply.choices[0].message)
    await asyncio.gather(*map(use, reply.choices[0].message.tool_calls))
    async for chunk in await litellm.acompletion(messages=messages, stream=True, **MODEL):
        print(chunk)


asyncio.run(main())
print(litellm.completion(messages=messages, **MODEL), litellm.ModelResponse().id)
