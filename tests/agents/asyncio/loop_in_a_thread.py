"""A loop on its own thread serves the others. [racy]"""

import asyncio
import threading

import kit

loop = asyncio.new_event_loop()
thread = threading.Thread(target=loop.run_forever)
thread.start()
futures = [asyncio.run_coroutine_threadsafe(kit.fetch(number), loop) for number in range(8)]
for future in futures:
    future.add_done_callback(lambda done: print(done.result()))
print(asyncio.run(kit.fetch("meanwhile")), len([future.result() for future in futures]))
loop.call_soon_threadsafe(loop.stop)
thread.join()
loop.close()
