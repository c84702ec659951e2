"""A stop flag is checked before the count of work in flight is raised."""

import threading

from lag import FIXED

lock, drained = threading.Lock(), threading.Event()
state = {"in flight": 1, "stopping": False, "stopped": False}


def leave():
    with lock:
        state["in flight"] -= 1
        if not state["in flight"]:
            drained.set()


def request():
    if state["stopping"]:
        return
    with lock:
        if FIXED and state["stopping"]:
            return
        state["in flight"] += 1
    assert not state["stopped"]
    leave()


def stop():
    state["stopping"] = True
    leave()
    drained.wait()
    state["stopped"] = True


threads = [threading.Thread(target=each) for each in (request, stop)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
