"""Each way of calling a model through the two SDKs."""

import anthropic
import openai
import trio

ASK = {"model": "small", "messages": [{"role": "user", "content": "Where is order 17?"}]}
SCHEMA = {"type": "object", "properties": {"order": {"type": "integer"}}}
FUNCTIONS = [{"type": "function", "function": {"name": "find", "parameters": SCHEMA}}]
TOOLS = [{"name": "find", "input_schema": SCHEMA}]


def synchronous():
    gpt, claude = openai.OpenAI(), anthropic.Anthropic()
    print(gpt.chat.completions.create(**ASK, temperature=0.5).to_json(indent=None))
    print(gpt.chat.completions.create(**ASK, tools=FUNCTIONS).choices[0].message.tool_calls)
    print([chunk.choices[0].delta.content for chunk in gpt.chat.completions.create(**ASK, stream=True)])
    with gpt.chat.completions.stream(**ASK, tools=FUNCTIONS) as stream:
        print(stream.get_final_completion().choices[0].message.tool_calls)
    print(gpt.responses.create(model="small", input="hi").output_text)
    with gpt.responses.stream(model="small", input="hi") as stream:
        print([event.type for event in stream], stream.get_final_response().output_text)
    print(gpt.embeddings.create(model="small", input=["a", "b"]).data)
    print(claude.messages.create(**ASK, max_tokens=50, tools=TOOLS).content)
    with claude.messages.stream(**ASK, max_tokens=50) as stream:
        print(list(stream.text_stream), stream.get_final_message().usage)
    for event in claude.messages.create(**ASK, max_tokens=50, stream=True):
        print(event)
        break


async def asynchronous():
    async with openai.AsyncOpenAI() as gpt, anthropic.AsyncAnthropic() as claude:
        print((await gpt.chat.completions.create(**ASK, tools=FUNCTIONS)).choices[0].message.tool_calls)
        print([chunk.id async for chunk in await gpt.chat.completions.create(**ASK, stream=True)])
        async for chunk in await gpt.chat.completions.create(**ASK, stream=True):
            print(chunk.id)
            break
        events = await gpt.responses.create(model="small", input="hi", stream=True)
        print([getattr(event, "delta", None) async for event in events])
        print((await gpt.embeddings.create(model="small", input="a")).data)
        print((await claude.messages.create(**ASK, max_tokens=50)).content)
        async with claude.messages.stream(**ASK, max_tokens=50, tools=TOOLS) as stream:
            print((await stream.get_final_message()).content)


synchronous()
trio.run(asynchronous)
