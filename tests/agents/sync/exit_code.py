"""Exit handlers are part of the run. [exit 3]"""

import atexit
import sys

import kit

atexit.register(lambda: print(kit.pay(1)))
sys.exit(3)
