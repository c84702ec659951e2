"""Workers on a queue, with a lock held across a call. [racy]"""

import queue
import threading

import kit

jobs, results, lock = queue.Queue(2), queue.SimpleQueue(), threading.RLock()


def work(name):
    while (job := jobs.get()) is not None:
        answer = kit.lookup(job)
        with lock, lock:
            results.put((name, answer, kit.lookup("log")))


for name in "abc":
    threading.Thread(target=work, args=(name,)).start()
for job in [*range(10), None, None, None]:
    jobs.put(job)
for _ in range(10):
    print(*results.get())
try:
    results.get(timeout=0.01)
except queue.Empty:
    print("empty")
