"""A task that spins on sleep(0) does not starve the world. [erratic]"""

import kit
import trio

answers = []


async def ask():
    answers.append(await kit.fetch("x"))
    await trio.sleep(0.01)
    answers.append("slept")


async def main():
    polls = 0
    async with trio.open_nursery() as nursery:
        for _ in range(3):
            nursery.start_soon(ask)
        while len(answers) < 6:
            polls += 1
            await trio.sleep(0)
    print(polls, answers)


trio.run(main)
