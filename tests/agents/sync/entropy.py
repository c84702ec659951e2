"""Every source of randomness. [erratic]"""

import os
import random
import secrets
import uuid
from random import random as early

deck = list(range(20))
random.shuffle(deck)
print(deck, random.random(), early(), random.randint(1, 10**30), random.gauss(0, 1), random.randbytes(4))
print(
    random.choices("abc", k=9),
    random.sample(deck, 3),
    random.Random().random(),
    random.SystemRandom().random(),
)
print(os.urandom(8), secrets.token_urlsafe(), secrets.choice(deck), uuid.uuid4(), uuid.uuid1())
