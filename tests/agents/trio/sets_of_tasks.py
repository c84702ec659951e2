"""Sets of tasks and cancel scopes iterate alike. [varies]"""

import kit
import trio


async def main():
    scopes = {trio.CancelScope(): number for number in range(20)}
    print([scopes[scope] for scope in set(scopes)])
    async with trio.open_nursery() as nursery:
        for number in range(20):
            nursery.start_soon(kit.fetch, "x", name=f"task{number}")
        print([task.name for task in nursery.child_tasks])


trio.run(main)
