"""The jobs of `multiprocessing`'s process pool are calls, and its thread pool is the agent's. [racy]"""

import multiprocessing
import time
from multiprocessing.pool import ThreadPool

import kit


def crunch(number):
    kit.touch()
    time.sleep(kit.latency())
    return 1 / number, kit.token()


if __name__ == "__main__":
    with multiprocessing.Pool(3) as pool:
        print(list(pool.imap_unordered(crunch, range(1, 9))), pool.starmap(pow, [(2, 3)]))
        pool.apply_async(crunch, (0,), error_callback=print).wait()
        try:
            pool.apply_async(time.sleep, (60,)).get(0.05)
        except multiprocessing.TimeoutError:
            print("late")
    pool = multiprocessing.Pool(1)
    queued = [pool.apply_async(crunch, (number,)) for number in (1, 2, 4)]
    pool.close()
    pool.join()
    print([each.get() for each in queued])
    with ThreadPool(3) as threads:
        print(list(threads.imap_unordered(kit.lookup, "abcdef")))
