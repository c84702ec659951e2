"""A thread that is in native code for seconds, with all the others done, is in no deadlock. [varies]"""

import ctypes
import threading

from kit import lookup

waiting = threading.Thread(target=lambda: print(lookup("order")))
waiting.start()
ctypes.CDLL(None).usleep(2_500_000)
waiting.join()
