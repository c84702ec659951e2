"""An async tool inside a plain decorator."""

import functools

import kit
import trio

import redrive


def traced(fn):
    @functools.wraps(fn)
    def wrapper(*args):
        return fn(*args)

    return wrapper


@redrive.tool
@traced
async def refund(cents):
    kit.touch()
    await trio.sleep(0.001)
    return cents


print(trio.run(refund, 5))
