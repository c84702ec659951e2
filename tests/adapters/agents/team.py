"""Four sub-agents stream and call tools in parallel, through clients made at import."""

import json
import os

import anthropic
import openai
import trio

import redrive

gpt, claude = openai.AsyncOpenAI(), anthropic.AsyncAnthropic()
MODEL = os.environ.get("LOCAL_MODEL", "small")
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
ABOUT = {"name": "weather", "description": "Get the weather in a city"}
QUESTION = {"role": "user", "content": "What is the weather in Paris? Use the weather tool."}
OPTIONS = {"model": MODEL, "max_tokens": 48, "extra_body": {"temperature": 1}}


@redrive.tool(effect="read")
async def weather(arguments):
    await trio.sleep(os.urandom(1)[0] / 50_000)
    return f"{os.urandom(1)[0] % 40} degrees"


async def with_openai(name, say):
    messages, tools = [QUESTION], [{"type": "function", "function": {**ABOUT, "parameters": SCHEMA}}]
    for _ in range(2):
        text, arguments, id = "", "", None
        async for chunk in await gpt.chat.completions.create(
            messages=messages, tools=tools, stream=True, **OPTIONS
        ):
            for choice in chunk.choices:
                say(name, choice.delta.to_dict())
                text += choice.delta.content or ""
                for call in choice.delta.tool_calls or []:
                    id, arguments = id or call.id, arguments + (call.function.arguments or "")
        result = await weather(arguments or text)
        say(name, result)
        # A small model may answer in prose, or stop in the middle of its arguments.
        function = {"name": "weather", "arguments": json.dumps({"city": arguments or text})}
        call = {"id": id or "none", "type": "function", "function": function}
        messages.append({"role": "assistant", "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})


async def with_anthropic(name, say):
    messages, tools = [QUESTION], [{**ABOUT, "input_schema": SCHEMA}]
    for _ in range(2):
        async with claude.messages.stream(messages=messages, tools=tools, **OPTIONS) as stream:
            async for event in stream:
                if event.type == "content_block_delta":
                    say(name, event.delta.to_dict())
            blocks = (await stream.get_final_message()).content
        id, input = next(((each.id, each.input) for each in blocks if each.type == "tool_use"), ("none", {}))
        result = await weather(input)
        say(name, result)
        call = {"type": "tool_use", "id": id, "name": "weather", "input": input}
        answer = {"type": "tool_result", "tool_use_id": id, "content": result}
        messages += [{"role": "assistant", "content": [call]}, {"role": "user", "content": [answer]}]


async def team():
    said = []

    def say(name, what):
        said.append(name)
        print(name, what)

    async with trio.open_nursery() as nursery:
        for name, member in zip("abcd", [with_openai, with_anthropic] * 2, strict=True):
            nursery.start_soon(member, name, say)
    return "".join(said)


if __name__ == "__main__":
    trio.run(team)
