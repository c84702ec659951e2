"""Threads that append to one list. [racy]"""

import threading

import kit


def work(number):
    for _ in range(2):
        print(number, kit.lookup("x"))


threads = [threading.Thread(target=work, args=(number,)) for number in range(6)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
print([thread.is_alive() for thread in threads])
