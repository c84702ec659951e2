"""A seeded generator gives what it gives unrecorded, though a body draws from it too."""

import random

import kit

import redrive

random.seed(7)
own = random.Random(8)


@redrive.tool
def roll():
    kit.touch()
    return random.random(), own.gauss(0, 1)


print(random.random(), own.gauss(5, 2), roll(), random.random(), own.gauss(5, 2), own.randrange(1000))
