"""A worker that is waiting for a job when the replay stops has nothing to report. [edit 500 -> 5000]"""

from concurrent.futures import ThreadPoolExecutor

from kit import pay

with ThreadPoolExecutor(1) as pool:
    print(pool.submit(pay, 5).result())
    print(pay(500))
