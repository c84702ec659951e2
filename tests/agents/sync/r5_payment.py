"""R5: the harness also replays this with 500 in place of 5. [edit pay(5) -> pay(500)]"""

import kit

print(kit.pay(5))
