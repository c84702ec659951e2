"""numpy's generators, seeded or not, which a tool draws from too. [varies]"""

import copy

import numpy as np
from kit import touch
from numpy.random import default_rng

import redrive

fresh, seeded = default_rng(), np.random.default_rng(7)


@redrive.tool(effect="read")
def sample():
    touch()
    return fresh.random() + seeded.random() + np.random.rand()


for _ in range(2):
    cards = list(range(9))
    fresh.shuffle(cards)
    print(cards, seeded.normal(size=1_000_000).sum(), np.random.randint(10**9), np.random.choice(cards))
    print(sample())
np.random.seed()
print(
    np.random.rand(),
    copy.deepcopy(fresh).random() < 1,
    fresh.spawn(1)[0].random(),
    default_rng(fresh) is fresh,
)
