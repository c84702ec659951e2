"""A pool's jobs, in the order they complete. [racy]"""

from concurrent.futures import ThreadPoolExecutor, as_completed, wait

import kit

with ThreadPoolExecutor(4) as pool:
    for future in as_completed([pool.submit(kit.lookup, number) for number in range(10)]):
        print(future.result())
    done, _ = wait([pool.submit(kit.lookup, number) for number in range(10)])
    print([future.result() for future in done])
try:
    pool.submit(print)
except RuntimeError as error:
    print(error)
