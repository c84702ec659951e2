"""An error's class is found on replay, though only the tool's body ever asked anyio for it."""

import asyncio

import anyio
import kit

import redrive


@redrive.tool
async def poll():
    kit.touch()
    raise anyio.WouldBlock


try:
    asyncio.run(poll())
except Exception as error:
    print(type(error).__name__)
