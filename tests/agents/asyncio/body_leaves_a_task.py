"""The agent does not see the tasks that a body leaves behind. [varies] [warns]"""

import asyncio

import kit

import redrive

kept = []


@redrive.tool
async def connect():
    kit.touch()
    kept.append(asyncio.create_task(asyncio.sleep(3600)))
    await asyncio.sleep(0.001)


async def main():
    await connect()
    task = asyncio.create_task(kit.echo("never", 3600))
    await asyncio.sleep(0.01)
    print(task.get_name(), len(asyncio.all_tasks()))


asyncio.run(main())
