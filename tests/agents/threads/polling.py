"""Loops that poll a queue, or yield with sleep(0). [varies]"""

import queue
import threading
import time

import kit

results, polls = queue.Queue(), 0
threading.Thread(target=lambda: results.put(kit.lookup("x"))).start()
while results.empty():
    polls += 1
thread = threading.Thread(target=kit.lookup, args=("y",))
thread.start()
while thread.is_alive():
    polls += 1
    time.sleep(0)
print(polls, results.get())
