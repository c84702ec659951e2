"""Each way of asking for uvloop. [racy]"""

import asyncio

import kit
import uvloop


async def main():
    for answer in asyncio.as_completed([kit.fetch(number) for number in range(4)]):
        print(await answer)


uvloop.run(main())
with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
    runner.run(main())
asyncio.set_event_loop_policy(uvloop.EventLoopPolicy())
asyncio.run(main())
