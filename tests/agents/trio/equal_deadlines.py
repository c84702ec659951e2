"""Equal deadlines fire together."""

import trio


async def wait(scope, others):
    with scope:
        await trio.sleep_forever()
    print(all(other.cancel_called for other in others))


async def main():
    deadline = trio.current_time() + 0.02
    scopes = [trio.CancelScope(deadline=deadline) for _ in range(5)]
    async with trio.open_nursery() as nursery:
        for scope in scopes:
            nursery.start_soon(wait, scope, scopes)


trio.run(main)
