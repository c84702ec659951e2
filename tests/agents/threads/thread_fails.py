"""An error in a thread goes to the hook, and the run goes on."""

import threading

import kit

threading.excepthook = lambda failure: print(repr(failure.exc_value))
thread = threading.Thread(target=lambda: kit.pay(1) + 1)
thread.start()
thread.join()
print("after")
