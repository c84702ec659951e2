"""A wake-up is sent before anyone waits."""

import threading

from lag import FIXED

ready, drafts = threading.Condition(), []


def review():
    with ready:
        if not (FIXED and drafts):
            ready.wait()


def write():
    with ready:
        drafts.append("draft")
        ready.notify()


threads = [threading.Thread(target=each) for each in (review, write)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
