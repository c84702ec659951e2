"""Threads write to one file, which a tool then reads through the agent's handle. [erratic]"""

import os
from concurrent.futures import ThreadPoolExecutor

from kit import lookup, touch

import redrive


@redrive.tool
def upload(file):
    touch()
    return file.read()


with open("shared.txt", "w", buffering=1) as shared, ThreadPoolExecutor(4) as pool:
    list(pool.map(lambda name: print(lookup(name), file=shared), "abcd"))
with open("shared.txt") as shared:
    print(upload(shared))
os.remove("shared.txt")
