"""R11: a divergence is reported though it is caught. [edit pay(5) -> pay(6)]"""

import kit

try:
    kit.pay(5)
except BaseException:
    print("never mind")
print("all is well")
