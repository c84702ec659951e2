"""Both SDKs stream at once on asyncio, and some are cut off by timeouts. [racy]"""

import asyncio

import anthropic
import anyio
import openai

MESSAGES = [{"role": "user", "content": "Say something."}]


async def ask_openai(client, name):
    async for chunk in await client.chat.completions.create(model="m", messages=MESSAGES, stream=True):
        print(name, chunk.choices and chunk.choices[0].delta.content)


async def ask_anthropic(client, name):
    async with client.messages.stream(model="m", max_tokens=50, messages=MESSAGES) as stream:
        with anyio.move_on_after(0.02):
            async for text in stream.text_stream:
                print(name, text)


async def main():
    async with openai.AsyncOpenAI() as gpt, anthropic.AsyncAnthropic() as claude:
        await asyncio.gather(
            *(ask_openai(gpt, name) for name in "ab"), *(ask_anthropic(claude, name) for name in "AB")
        )
        hurried = [asyncio.wait_for(ask_openai(gpt, name), 0.02) for name in "cde"]
        print(await asyncio.gather(*hurried, return_exceptions=True))


asyncio.run(main())
