"""The ready queue is first in, first out, and timers fire in order."""

import asyncio

import kit

loop = asyncio.new_event_loop()
for number in range(3):
    loop.call_soon(print, "soon", number)
start = loop.time()
for number in (3, 1, 2):
    loop.call_at(start + number / 20, print, "later", number)
loop.call_later(0.01, print, "cancelled").cancel()
loop.call_at(start + 0.2, loop.stop)
loop.run_forever()
print(loop.run_until_complete(asyncio.Task(kit.echo("again"), loop=loop)))
loop.stop()
loop.call_soon(print, "one round")
loop.run_forever()
loop.close()
