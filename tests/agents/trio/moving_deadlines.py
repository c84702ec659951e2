"""Deadlines that are past, zero, moved or polled."""

import trio


async def main():
    for scope in (trio.move_on_after(0), trio.move_on_at(trio.current_time() - 1)):
        with scope:
            await trio.sleep(0)
        print(scope.cancelled_caught)
    with trio.move_on_after(0.01) as scope:
        scope.deadline += 3600
        await trio.sleep(0.03)
        print("moved", trio.current_effective_deadline() == scope.deadline)
        scope.relative_deadline = 0.01
        await trio.sleep_forever()
    with trio.move_on_after(0.005) as scope:
        while not scope.cancel_called:
            pass
    print("polled")


trio.run(main)
