"""Six seconds with the baton, under one of them computing, as on a busy machine, stay exact. [varies]"""

import ctypes
import threading

from kit import lookup

pause = ctypes.CDLL(None).usleep
waiting = threading.Thread(target=lambda: print(lookup("order")))
waiting.start()
for _ in range(120):
    sum(range(400_000))
    pause(45_000)
waiting.join()
