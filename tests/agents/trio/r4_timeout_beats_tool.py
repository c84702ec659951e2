"""R4: the timeout fires at the same point, and the body is cancelled."""

import kit
import trio


async def main():
    with trio.move_on_after(0.05) as scope:
        print(await kit.echo("too late", 3600))
    print(scope.cancelled_caught)
    try:
        with trio.fail_after(0.01):
            await kit.echo("too late", 3600)
    except trio.TooSlowError:
        print("too slow")


trio.run(main)
