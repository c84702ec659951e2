"""Both SDKs stream at once, sharing their clients. [racy]"""

import anthropic
import openai
import trio

MESSAGES = [{"role": "user", "content": "Say something."}]


async def ask_openai(client, name):
    async for chunk in await client.chat.completions.create(model="m", messages=MESSAGES, stream=True):
        print(name, chunk.choices and chunk.choices[0].delta.content)


async def ask_anthropic(client, name):
    async with client.messages.stream(model="m", max_tokens=50, messages=MESSAGES) as stream:
        async for text in stream.text_stream:
            print(name, text)


async def main():
    gpt, claude = openai.AsyncOpenAI(), anthropic.AsyncAnthropic()
    async with trio.open_nursery() as nursery:
        for name in "ab":
            nursery.start_soon(ask_openai, gpt, name)
            nursery.start_soon(ask_anthropic, claude, name.upper())


trio.run(main)
