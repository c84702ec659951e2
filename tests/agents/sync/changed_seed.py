"""Another seed is a divergence. [edit Random(42) -> Random(43)]"""

import random

import kit

print(kit.pay(random.Random(42).randrange(1000)))
