"""A deadline starts from a fresh clock, however long the agent has been busy."""

import time

import kit
import trio


async def main():
    await kit.echo("start")
    time.sleep(1.2)
    with trio.fail_after(1):
        print(await kit.echo("in time"))


trio.run(main)
